# One call of a kernel. Anything out of the ordinary is left to the batch driver.

cdef inline object run(
    Robot robot, Kernel kernel, object a, object b, object c,
    const Frame *frame, object loads, object out,
):
    cdef Library library = robot.library
    cdef void *arrays[MOST_ARRAYS]
    cdef kinegen_call call
    cdef LoadBuffer buffer = None
    cdef double magnitude = 0
    cdef double *room = library.input_copies
    cdef Slot *slot
    cdef int i, status

    call.load_count = 0
    if loads is not None:
        loads = buffer = packed(loads, library.targets)
    arrays[0] = robot.settings
    for i in range(kernel.input_count):
        slot = kernel.inputs + i
        arrays[1 + i] = plain_vector(a if i == 0 else b if i == 1 else c, slot.size)
        if arrays[1 + i] == NULL:
            return convert_and_run(robot, kernel, (a, b, c), frame, loads, out)
        magnitude += sum_of_squares(<double *>arrays[1 + i], slot.size)
        if slot.is_position and library.has_zero_quaternion(<double *>arrays[1 + i], 1):
            magnitude = INFINITY
    if robot.row_settings is not None or buffer is not None and buffer.batched is not None:
        magnitude = INFINITY
    if not magnitude < MODERATE:
        return run_batch(robot, kernel, (a, b, c), frame, loads, out)
    if frame != NULL:
        call.body, arrays[kernel.first_output - 1] = frame.body, <void *>frame.offset

    if kernel.output_count == 1:
        result = output(kernel.outputs, out)
        arrays[kernel.first_output] = data(result)
        is_direct = out is None or cnp.PyArray_ISCARRAY(<cnp.ndarray>result)
    else:
        result = outputs(kernel, out)
        is_direct = True
        for i in range(kernel.output_count):
            arrays[kernel.first_output + i] = data((<tuple>result)[i])
            is_direct = is_direct and cnp.PyArray_ISCARRAY(<cnp.ndarray>(<tuple>result)[i])
    if not is_direct:
        return run_batch(robot, kernel, (a, b, c), frame, loads, out)

    # From here no Python code runs, so no other thread does.
    if out is not None:  # It may be one of the inputs.
        for i in range(kernel.input_count):
            arrays[1 + i] = memcpy(room, arrays[1 + i], kernel.inputs[i].size * sizeof(double))
            room += kernel.inputs[i].size
    if buffer is not None:
        call.loads, call.load_count = buffer.raw, buffer.count
    call.arrays, call.work = arrays, library.work
    status = kernel.single(&call)
    if status == KINEGEN_OK and (call.load_count or kernel.is_partial):
        status = check_outputs(kernel, arrays, 1)
    if status != KINEGEN_OK:
        raise library.error(status, kernel.name)
    return result


cdef inline object output(Slot *slot, object out):
    if out is None:
        return new_array(FLOAT64, slot.ndim, slot.shape)
    return checked_out(out, slot.ndim, slot.shape)


cdef tuple outputs(Kernel kernel, object out):
    cdef int i
    if out is None:
        return tuple([output(kernel.outputs + i, None) for i in range(kernel.output_count)])
    given = out_tuple(out, kernel.output_count)
    arrays = [
        checked_out(given[i], kernel.outputs[i].ndim, kernel.outputs[i].shape)
        for i in range(kernel.output_count)
    ]
    refuse_shared(arrays)
    return tuple(arrays)


cdef inline int check_outputs(Kernel kernel, void **arrays, int width) noexcept nogil:
    cdef double **results = <double **>arrays + kernel.first_output
    cdef int i
    for i in range(kernel.output_count):
        if not all_finite(results[i], kernel.outputs[i].size * width):
            return KINEGEN_OVERFLOW
    return KINEGEN_OK


cdef object convert_and_run(
    Robot robot, Kernel kernel, tuple given, const Frame *frame, object loads, object out
):
    cdef list arrays = input_arrays(kernel, given)
    cdef int i
    for i in range(kernel.input_count):
        if (<cnp.ndarray>arrays[i]).ndim > 1:
            return run_batch(robot, kernel, tuple(arrays), frame, loads, out)
        arrays[i] = cnp.PyArray_GETCONTIGUOUS(arrays[i])
    arrays += [None, None]
    return run(robot, kernel, arrays[0], arrays[1], arrays[2], frame, loads, out)


cdef list input_arrays(Kernel kernel, tuple given):
    cdef int i
    return [
        as_rows(given[i], kernel.input_names[i], kernel.inputs[i].size)
        for i in range(kernel.input_count)
    ]
