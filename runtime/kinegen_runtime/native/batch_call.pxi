# A call with a batch: makes or checks its results, and hands the rows to the batch driver.

cdef object run_batch(
    Robot robot, Kernel kernel, tuple given, const Frame *frame, object loads, object out
):
    cdef Batch batch = Batch()
    cdef Slot *slot
    cdef int i, k
    inputs = [
        (name, array, 1) for name, array in zip(kernel.input_names, input_arrays(kernel, given))
    ]
    batch.prepare(robot, kernel, inputs, frame, loads)

    results, copies = [], []
    for i in range(kernel.output_count):
        slot = kernel.outputs + i
        for k in range(slot.ndim):
            batch.shape[batch.ndim + k] = slot.shape[k]
        if out is None:
            results.append(new_array(FLOAT64, batch.ndim + slot.ndim, batch.shape))
        else:
            array = out_tuple(out, kernel.output_count)[i]
            results.append(checked_out(array, batch.ndim + slot.ndim, batch.shape))
    if out is not None:  # A refusal must leave it untouched.
        refuse_shared(results)
        batch.only_check = True
        batch.execute()
        batch.only_check = False

    for i, result in enumerate(results):
        rows = result.reshape((*batch.lead(), kernel.outputs[i].size))
        if out is not None and not can_write_directly(rows, result, batch.kept):
            rows = np.empty(rows.shape)
            copies.append((result, rows))
        batch.add_stream("out", rows, 1)
    batch.execute()
    for result, rows in copies:
        result[...] = rows.reshape(result.shape)
    return results[0] if kernel.output_count == 1 else tuple(results)


cdef bint can_write_directly(object rows, object result, list others) except -1:
    """Whether `rows` is a view of the result in which each row overwrites only its own inputs."""
    if not (rows.flags.aligned and np.may_share_memory(rows, result)):
        return False
    for other in others:
        has_same_layout = other.shape == rows.shape and other.strides == rows.strides
        is_same = has_same_layout and data(other) == data(rows)
        if not is_same and np.may_share_memory(rows, other):
            return False
    return True
