from simd cimport (
    LANES,
    TILE_ROWS,
    vec,
    vec_fma,
    vec_load,
    vec_max,
    vec_splat,
    vec_store,
)

cdef enum:
    BLOCK = 16
    VECTORS = BLOCK // LANES


cdef struct Window:
    Py_ssize_t depth, height, run, plane_step, row_step


cdef inline void convolve_tile(
    const float** corners,
    float** outputs,
    Window window,
    const float* weights,
    const float* scale,
    const float* bias,
    Py_ssize_t channel,
    float floor,
) noexcept nogil:
    """Compute one block of channels for TILE_ROWS voxels, with the sums held in registers."""
    cdef vec sums[TILE_ROWS][VECTORS]
    cdef vec value
    cdef Py_ssize_t row, v, z, y, k, start
    for row in range(<Py_ssize_t>TILE_ROWS):
        for v in range(<Py_ssize_t>VECTORS):
            sums[row][v] = vec_splat(0)
    for z in range(window.depth):
        for y in range(window.height):
            # With channels last, a kernel row is one contiguous run of the input.
            start = z * window.plane_step + y * window.row_step
            for k in range(start, start + window.run):
                for row in range(<Py_ssize_t>TILE_ROWS):
                    value = vec_splat(corners[row][k])
                    for v in range(<Py_ssize_t>VECTORS):
                        sums[row][v] = vec_fma(value, vec_load(weights + v * LANES), sums[row][v])
                weights += BLOCK
    for row in range(<Py_ssize_t>TILE_ROWS):
        for v in range(<Py_ssize_t>VECTORS):
            k = channel + v * LANES
            value = vec_fma(sums[row][v], vec_load(scale + k), vec_load(bias + k))
            vec_store(outputs[row] + k, vec_max(value, vec_splat(floor)))


def convolve(
    const float[:, :, :, ::1] source,
    const float[:, :, :, :, ::1] weights,
    const float[::1] scale,
    const float[::1] bias,
    float floor,
    (int, int, int) stride,
    float[:, :, :, ::1] target,
    Py_ssize_t first,
    Py_ssize_t stop,
):
    """Fill the target's inner voxels numbered first to stop with max(convolution, floor).

    Source and target are (z, y, x, channels) with a border of one voxel, which is zero in
    the source. The caller guarantees that channels, weights and strided sizes agree.
    """
    cdef Py_ssize_t channels = source.shape[3], width = target.shape[2] - 2
    cdef Py_ssize_t height = target.shape[1] - 2
    cdef Window window
    window.depth, window.height, window.run = weights.shape[1], weights.shape[2], weights.shape[3]
    window.row_step = source.shape[2] * channels
    window.plane_step = source.shape[1] * window.row_step
    cdef const float* origin = &source[
        1 - window.depth // 2, 1 - window.height // 2, 1 - window.run // channels // 2, 0
    ]
    cdef const float* corners[TILE_ROWS]
    cdef float* outputs[TILE_ROWS]
    cdef Py_ssize_t row, block
    cdef Py_ssize_t x = first % width, y = first // width % height, z = first // width // height
    with nogil:
        while first < stop:
            for row in range(<Py_ssize_t>TILE_ROWS):
                corners[row] = origin + (
                    z * stride[0] * window.plane_step
                    + y * stride[1] * window.row_step
                    + x * stride[2] * channels
                )
                outputs[row] = &target[z + 1, y + 1, x + 1, 0]
                first += 1
                # The last tile repeats its last voxel rather than run over.
                if first < stop:
                    x += 1
                    if x == width:
                        x, y = 0, y + 1
                        if y == height:
                            y, z = 0, z + 1
            for block in range(weights.shape[0]):
                convolve_tile(
                    corners, outputs, window, &weights[block, 0, 0, 0, 0],
                    &scale[0], &bias[0], block * BLOCK, floor,
                )


def add_enlarged(
    const float[:, :, :, ::1] source, (int, int, int) factor, float[:, :, :, ::1] target
):
    """Add to each inner voxel of the target the source voxel that covers it."""
    cdef Py_ssize_t z, y, x, c, channels = target.shape[3]
    cdef int z_shift = factor[0] - 1, y_shift = factor[1] - 1, x_shift = factor[2] - 1
    cdef const float* coarse
    cdef float* fine
    with nogil:
        for z in range(target.shape[0] - 2):
            for y in range(target.shape[1] - 2):
                for x in range(target.shape[2] - 2):
                    coarse = &source[(z >> z_shift) + 1, (y >> y_shift) + 1, (x >> x_shift) + 1, 0]
                    fine = &target[z + 1, y + 1, x + 1, 0]
                    for c in range(channels):
                        fine[c] += coarse[c]
