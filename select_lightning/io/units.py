"""The units that a file declares for its coordinates."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Units(NamedTuple):
    horizontal: float
    """In metres."""
    vertical: float
    global_crs: str | None = None
    """As WKT, if the coordinates are degrees or are measured from the Earth's centre."""

    def in_metres(self, xyz: NDArray[np.float64]) -> NDArray[np.float64]:
        """With z up. Global coordinates are projected round their own middle."""
        if self.global_crs is None or not len(xyz):
            return np.multiply(xyz, (self.horizontal, self.horizontal, self.vertical), dtype=float)
        from pyproj import CRS, Proj, Transformer

        source = CRS.from_wkt(self.global_crs)
        degrees = CRS(proj="longlat", a=source.ellipsoid.semi_major_metre, b=source.ellipsoid.semi_minor_metre)
        lon, lat, height = Transformer.from_crs(source, degrees.to_3d(), always_xy=True).transform(
            xyz[:, 0], xyz[:, 1], xyz[:, 2]
        )
        middle = {"lon_0": np.quantile(lon, 0.5, method="lower"), "lat_0": np.median(lat)}
        x, y = Proj(proj="aeqd", ellps="WGS84", **middle)(lon, lat)
        return np.column_stack([x, y, height if source.is_geocentric else xyz[:, 2] * self.vertical])
