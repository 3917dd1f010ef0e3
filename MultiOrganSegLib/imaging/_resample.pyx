from trilinear cimport Voxels, trilinear, voxels_of


def filter_axis(
    const float[:, :, ::1] source,
    const int[:, ::1] taps,
    const float[:, ::1] weights,
    float[:, :, ::1] target,
):
    """Set target[:, i] to the sum over t of weights[i, t] * source[:, taps[i, t]].

    The caller guarantees matching shapes and taps within the source's middle axis.
    """
    cdef Py_ssize_t outer, i, t, k, inner = source.shape[2], count = taps.shape[1]
    cdef const float* row
    cdef float* out
    cdef float weight, total
    with nogil:
        for outer in range(source.shape[0]):
            for i in range(taps.shape[0]):
                out = &target[outer, i, 0]
                if inner == 1:
                    row = &source[outer, 0, 0]
                    total = 0
                    for t in range(count):
                        total += weights[i, t] * row[taps[i, t]]
                    out[0] = total
                    continue
                for k in range(inner):
                    out[k] = 0
                for t in range(count):
                    row = &source[outer, taps[i, t], 0]
                    weight = weights[i, t]
                    for k in range(inner):
                        out[k] += weight * row[k]


def sample_points(
    const float[:, :, ::1] source,
    const float[::1] origin,
    const float[::1] per_mm,
    const float[:, ::1] points,
    float[::1] values,
):
    """Interpolate a non-empty source at (n, 3) points into n values."""
    cdef Voxels voxels = voxels_of(source)
    cdef Py_ssize_t i
    with nogil:
        for i in range(points.shape[0]):
            values[i] = trilinear(
                voxels,
                (points[i, 0] - origin[0]) * per_mm[0],
                (points[i, 1] - origin[1]) * per_mm[1],
                (points[i, 2] - origin[2]) * per_mm[2],
            )
