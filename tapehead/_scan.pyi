# The functions and structs behind `lib` are declared in cext/api.h.
from typing import Any

ffi: Any
lib: Any
