from .hints import Hints as Hints
from .hints import would_help as would_help
from .overlay import Overlay as Overlay
from .overlay import Sized as Sized
from .parity import uncovered as uncovered
from .plan import Plan as Plan
from .survey import Start as Start
from .survey import label_of as label_of
