{#- Each thread carries a few *slots* of each operand from memory to the tiles, one step of k ahead of their use. The
    kernel defines `TILE_K`, `THREADS`, and for each operand `_source`, which says what a slot holds. Where
    slots have the same k, the compiler must see that, or it finds a convolution's tap again for each. -#}

#macro each_slot(threads)
    #for operand in [a, b]
        #for n in range(operand.tile * tile_k // (operand.lanes if operand.lanes > 4 else 4) // threads)
{{ caller(operand.name, operand.name ~ n, n ~ "u") -}}
        #endfor
    #endfor
#endmacro

#macro begin(threads)
    // Only the last step of k can be ragged. It is taken first, so that the loop needs no guard.
    let steps = (job.k_end - job.k_begin + TILE_K - 1u) / TILE_K;
    let last_k = job.k_begin + (steps - 1u) * TILE_K;
    #call(operand, slot, number) each_slot(threads)
    let {{ slot }}_from = {{ operand }}_source(thread, {{ number }});
    let {{ slot }}_place = place_{{ operand }}(job, {{ slot }}_from.x, job.k_begin + {{ slot }}_from.y);
    var {{ slot }} = trimmed_{{ operand }}(job, {{ slot }}_from.x, last_k + {{ slot }}_from.y);
    #endcall
#endmacro

#macro next(threads)
        // The next tiles travel to registers while these are multiplied.
        let ahead = min(step, max(steps, 2u) - 2u) * TILE_K;
    #call(operand, slot, number) each_slot(threads)
        {{ slot }} = fetch_{{ operand }}({{ slot }}_place, ahead);
    #endcall
#endmacro

#macro double_buffered_step(threads)
        let stage = step % 2u;
    #call(operand, slot, number) each_slot(threads)
        {{ operand }}_store(stage, {{ operand }}_target(thread, {{ number }}), {{ slot }});
    #endcall
        workgroupBarrier();

{{ next(threads) -}}
#endmacro
