"""The coordinate system of a LAS file, which it has as WKT or as GeoTIFF keys."""

from contextlib import suppress
from functools import cache

import laspy
from laspy.vlrs.known import GeoDoubleParamsVlr, GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj import CRS, database
from pyproj.crs import CompoundCRS, CoordinateOperation, Datum, Ellipsoid, GeographicCRS, ProjectedCRS
from pyproj.crs.datum import CustomDatum
from pyproj.exceptions import CRSError

from select_lightning.io.units import Units

_MODEL, _GEOGRAPHIC, _PROJECTED, _PROJECTION, _METHOD, _UNIT, _UNIT_SIZE = 1024, 2048, 3072, 3074, 3075, 3076, 3077
_VERTICAL, _VERTICAL_UNIT, _DOUBLES, _USER_DEFINED = 4096, 4099, 34736, 32767
_DATUM, _ELLIPSOID, _AXES = 2050, 2056, {2057: "a", 2058: "b", 2059: "rf"}
_METHODS = {1: "tmerc", 7: "merc", 8: "lcc", 9: "lcc", 10: "laea", 11: "aea", 16: "sterea"}
_PARAMETERS = {
    **{3078: "lat_1", 3079: "lat_2", 3080: "lon_0", 3081: "lat_0", 3082: "x_0", 3083: "y_0", 3084: "lon_0"},
    **{3085: "lat_0", 3086: "x_0", 3087: "y_0", 3088: "lon_0", 3089: "lat_0", 3092: "k_0"},
}


def declared_units(header: laspy.LasHeader) -> Units | None:
    """Heights that have no unit of their own share the horizontal one."""
    if (crs := declared_crs(header)) is None:
        return None
    flat = crs.sub_crs_list[0] if crs.is_compound else crs
    factors = [axis.unit_conversion_factor for axis in crs.axis_info]
    height = factors[2] if factors[2:] else _metres(_keys(header).get(_VERTICAL_UNIT))
    if flat.is_geographic and max(abs(header.mins[1]), abs(header.maxs[1])) > 100:
        return None  # these are no degrees, whatever it says
    if flat.is_geographic or flat.is_geocentric:
        return Units(1, height or 1, flat.to_wkt())
    return Units(factors[0], height or factors[0]) if factors and not flat.is_vertical else None


def declared_crs(header: laspy.LasHeader) -> CRS | None:
    sources = (_from_wkt, _from_keys) if header.global_encoding.wkt else (_from_keys, _from_wkt)
    found = []
    for source in sources:
        with suppress(CRSError):
            found.append(source(header))
    return min(filter(None, found), key=lambda crs: crs.is_engineering, default=None)


def declare_as_wkt(header: laspy.LasHeader) -> None:
    """The point formats from 6 on may not use GeoTIFF keys. Those stay only if no WKT could be made of them."""
    crs, has_wkt = declared_crs(header), bool(_wkt_of(header))
    if crs and not has_wkt:
        header.vlrs.append(WktCoordinateSystemVlr(_as_wkt(crs)))
    if has_wkt or (crs and not crs.is_engineering):
        header.vlrs[:] = [
            record for record in header.vlrs if record.user_id != "LASF_Projection" or record.record_id < 34735
        ]
    header.global_encoding.wkt = True


def _as_wkt(crs: CRS) -> str:
    with suppress(CRSError):
        return str(crs.to_wkt("WKT1_GDAL"))  # what the standard asks for
    return str(crs.to_wkt())


def _wkt_of(header: laspy.LasHeader) -> str:
    records = [*header.vlrs, *(header.evlrs or ())]
    return next(
        (
            record.string
            for record in records
            if isinstance(record, WktCoordinateSystemVlr) and record.string.strip("' ")
        ),
        "",
    )


def _from_wkt(header: laspy.LasHeader) -> CRS | None:
    return CRS.from_wkt(text) if (text := _wkt_of(header)) else None


def _keys(header: laspy.LasHeader) -> dict[int, float]:
    doubles = [
        value.value for record in header.vlrs if isinstance(record, GeoDoubleParamsVlr) for value in record.doubles
    ]
    return {
        key.id: doubles[key.value_offset] if key.tiff_tag_location else key.value_offset
        for record in header.vlrs
        if isinstance(record, GeoKeyDirectoryVlr)
        for key in record.geo_keys
        if key.tiff_tag_location == 0 or (key.tiff_tag_location == _DOUBLES and key.value_offset < len(doubles))
    }


def _from_keys(header: laspy.LasHeader) -> CRS | None:
    keys = _keys(header)
    unit, flat, heights = _metres(keys.get(_UNIT)) or keys.get(_UNIT_SIZE), None, None
    with suppress(CRSError):
        flat = _horizontal(keys, unit or 1)
    if flat is None and unit:
        flat = CRS(f'LOCAL_CS["unknown",UNIT["unit",{unit}]]')
    if flat is None or len(flat.axis_info) > 2:
        return flat
    with suppress(CRSError):
        heights = CRS.from_epsg(int(keys.get(_VERTICAL, 0)))
    if height_unit := _metres(keys.get(_VERTICAL_UNIT)):
        unknown = CRS('VERT_CS["unknown",VERT_DATUM["unknown",2005],UNIT["metre",1]]')
        heights = _in_unit(heights if heights and heights.is_vertical else unknown, height_unit)
    flat = _in_unit(flat, unit) if unit and flat.is_projected else flat
    return (
        CRS(CompoundCRS(flat.name, [flat, heights]))
        if heights and heights.is_vertical and not flat.is_engineering
        else flat
    )


def _horizontal(keys: dict[int, float], unit: float) -> CRS | None:
    if 0 < keys.get(_PROJECTED, 0) < _USER_DEFINED:
        return CRS.from_epsg(int(keys[_PROJECTED]))
    base, model = _geodetic(keys), keys.get(_MODEL, 1 if _PROJECTED in keys else 2)
    if model == 3:  # from the Earth's centre, on this datum
        datum = {key: value for key, value in base.to_json_dict().items() if key.startswith("datum")}
        axes = CRS.from_epsg(4978).to_json_dict()["coordinate_system"]
        return CRS.from_json_dict({"type": "GeodeticCRS", "name": base.name, "coordinate_system": axes, **datum})
    if model != 1:
        return base
    if 0 < keys.get(_PROJECTION, 0) < _USER_DEFINED:
        return CRS(ProjectedCRS(CoordinateOperation.from_epsg(int(keys[_PROJECTION])), geodetic_crs=base))
    if (method := _METHODS.get(int(keys.get(_METHOD, 0)))) is None:
        return None
    given = {
        name: keys[key] * (unit if name in ("x_0", "y_0") else 1) for key, name in _PARAMETERS.items() if key in keys
    }
    parallel = {"lat_1": given.get("lat_0", 0)} if method == "lcc" else {}
    return CRS(ProjectedCRS(CRS({"proj": method, **parallel, **given}).coordinate_operation, geodetic_crs=base))


def _geodetic(keys: dict[int, float]) -> CRS:
    code, datum, ellipsoid = (int(keys.get(key, 0)) % _USER_DEFINED for key in (_GEOGRAPHIC, _DATUM, _ELLIPSOID))
    if code or datum:
        return CRS.from_epsg(code) if code else CRS(GeographicCRS(datum=Datum.from_epsg(datum)))
    if ellipsoid:
        return CRS(GeographicCRS(datum=CustomDatum(ellipsoid=Ellipsoid.from_epsg(ellipsoid))))
    return CRS(proj="longlat", **{name: keys[key] for key, name in _AXES.items() if key in keys} or {"a": 0})


def _in_unit(crs: CRS, metres: float) -> CRS:
    """A key for the unit overrules the one that comes with an EPSG code."""
    if abs(crs.axis_info[0].unit_conversion_factor / metres - 1) < 1e-9:
        return crs
    described = {key: value for key, value in crs.to_json_dict().items() if key != "id"}
    name = next((unit.name for unit in _linear_units().values() if unit.conv_factor == metres), "unit")
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": name, "conversion_factor": metres}
    return CRS.from_json_dict(described)


def _metres(code: float | None) -> float | None:
    return unit.conv_factor if (unit := _linear_units().get(code or 0)) else None


@cache
def _linear_units() -> dict[float, database.Unit]:
    return {int(unit.code): unit for unit in database.get_units_map("EPSG", "linear").values()}
