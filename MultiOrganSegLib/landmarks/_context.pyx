from libc.stdint cimport int32_t, uint32_t


def integrate(const float[:, :, ::1] image, float scale, uint32_t[:, :, ::1] sums):
    """Fill a zeroed array, one larger on each axis, with sums of the scaled, rounded image.

    The sums may wrap around: differences of them are still exact.
    """
    cdef Py_ssize_t z, y, x
    cdef uint32_t along
    with nogil:
        for z in range(image.shape[0]):
            for y in range(image.shape[1]):
                along = 0
                for x in range(image.shape[2]):
                    along += <uint32_t><int32_t>(image[z, y, x] * scale)
                    sums[z + 1, y + 1, x + 1] = along
                for x in range(1, image.shape[2] + 1):
                    sums[z + 1, y + 1, x] += (
                        sums[z, y + 1, x] + sums[z + 1, y, x] - sums[z, y, x]
                    )


cdef inline float box_sum(const uint32_t* at, const Py_ssize_t* corners) noexcept nogil:
    return <float><int32_t>(
        at[corners[7]] - at[corners[6]] - at[corners[5]] + at[corners[4]]
        - at[corners[3]] + at[corners[2]] + at[corners[1]] - at[corners[0]]
    )


cdef inline float haar(
    const uint32_t* at, const Py_ssize_t* corners, const float* weights
) noexcept nogil:
    return weights[0] * box_sum(at, corners) + weights[1] * box_sum(at, corners + 8)


def haar_values(
    const uint32_t[::1] sums,
    const Py_ssize_t[::1] voxels,
    const Py_ssize_t[:, ::1] corners,
    const float[:, ::1] weights,
    float[:, ::1] values,
):
    """Fill (features, voxels). The caller guarantees every voxel plus corner is in sums."""
    cdef Py_ssize_t feature, i
    with nogil:
        for feature in range(corners.shape[0]):
            for i in range(voxels.shape[0]):
                values[feature, i] = haar(
                    &sums[voxels[i]], &corners[feature, 0], &weights[feature, 0]
                )


def find_leaves(
    const uint32_t[::1] sums,
    const Py_ssize_t[::1] voxels,
    const Py_ssize_t[:, ::1] corners,
    const float[:, ::1] weights,
    const int[:, ::1] features,
    const float[:, ::1] thresholds,
    int[:, ::1] leaves,
):
    """Walk each voxel down each complete tree, whose nodes are in heap order."""
    cdef Py_ssize_t tree, i, inner = features.shape[1], remaining
    cdef int node, feature
    with nogil:
        for tree in range(features.shape[0]):
            for i in range(voxels.shape[0]):
                leaves[tree, i] = 0
            # Level by level, so that the look-ups of different voxels overlap.
            remaining = inner
            while remaining:
                remaining >>= 1
                for i in range(voxels.shape[0]):
                    node = leaves[tree, i]
                    feature = features[tree, node]
                    leaves[tree, i] = 2 * node + 1 + (
                        haar(&sums[voxels[i]], &corners[feature, 0], &weights[feature, 0])
                        > thresholds[tree, node]
                    )
            for i in range(voxels.shape[0]):
                leaves[tree, i] -= <int>inner


def cast_votes(
    const float[:, ::1] voters,
    const int[:, ::1] leaves,
    const float[:, :, ::1] offsets,
    float per_mm,
    float[:, :, ::1] votes,
):
    """Add, for each voter and tree, its leaf's weight at the cell that its offset points to.

    Voters are in cells; offsets are (trees, leaves, 4): z, y, x in mm, and the weight.
    """
    cdef Py_ssize_t tree, i
    cdef const float* offset
    cdef float z, y, x
    with nogil:
        for tree in range(leaves.shape[0]):
            for i in range(leaves.shape[1]):
                offset = &offsets[tree, leaves[tree, i], 0]
                z = voters[i, 0] + offset[0] * per_mm + <float>0.5
                y = voters[i, 1] + offset[1] * per_mm + <float>0.5
                x = voters[i, 2] + offset[2] * per_mm + <float>0.5
                if 0 <= z < votes.shape[0] and 0 <= y < votes.shape[1] and 0 <= x < votes.shape[2]:
                    votes[<int>z, <int>y, <int>x] += offset[3]
