"""Another name for `moonquake.engine`."""

import sys

import moonquake.engine

sys.modules[__name__] = moonquake.engine
