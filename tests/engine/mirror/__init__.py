import msgspec

from tapehead.engine.mirror import layout

# From Python 3.14 on, an annotation is evaluated at its first use. This is that use, so that a test that lowers
# STRETCH_SIZE_MAX cannot leave its limit in `Stretch` for all later tests.
msgspec.convert({}, layout.Part)
