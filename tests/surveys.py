import laspy
import numpy as np


def geo_keys(keys):
    entries = [1, 1, 0, len(keys), *(value for key, code in keys.items() for value in (key, 0, 1, code))]
    return laspy.VLR("LASF_Projection", 34735, "", np.array(entries, "<u2").tobytes())


def las_file(xyz, *records, scale=0.001, point_format=3, version="1.2", **fields):
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = np.array([scale, scale, 1e-4]), np.floor(xyz.min(axis=0))
    data = laspy.LasData(header)
    data.x, data.y, data.z = xyz.T
    data.vlrs.extend(records)
    for name, values in fields.items():
        data[name] = values
    return data
