    let group = group_index(id);
    if !has_job(group) {
        return;
    }
    let job = job_of(group);
    // The remainder changes nothing, but tells the compiler the range.
    let thread = local % THREADS;
