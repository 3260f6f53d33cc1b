"""Gives `mooncake.engine` from Moonquake. Only `moonquake.as_mooncake` puts this on the path."""

import pkgutil

# An installed Mooncake still gives its other modules, such as `mooncake.store`.
__path__ = pkgutil.extend_path(__path__, __name__)
