{#- How a tiled matmul walks along k. Each thread carries a few *slots* of each side from memory to
    the tiles. The core defines `TILE_K`, `THREADS`, and `SIDE_source`, which says what a slot is. -#}

#macro each_slot(counts)
    #for side in ["left", "right"]
        #for n in range(counts[loop.index0])
{{ caller(side, side ~ n, "thread + " ~ n ~ "u * THREADS") -}}
        #endfor
    #endfor
#endmacro

#macro begin(counts)
    // Only the last step of k can be ragged. It is taken first, so that the loop needs no guard.
    let steps = (job.k_end - job.k_begin + TILE_K - 1u) / TILE_K;
    let last_k = job.k_begin + (steps - 1u) * TILE_K;
    #call(side, slot, number) each_slot(counts)
    let {{ slot }}_from = {{ side }}_source({{ number }});
    let {{ slot }}_place = place_{{ side }}(job, {{ slot }}_from.x, job.k_begin + {{ slot }}_from.y);
    var {{ slot }} = trimmed_{{ side }}(job, {{ slot }}_from.x, last_k + {{ slot }}_from.y);
    #endcall
#endmacro

#macro prefetch(counts)
        // The next tiles travel to registers while these are multiplied.
        let ahead = min(step, max(steps, 2u) - 2u) * TILE_K;
    #call(side, slot, number) each_slot(counts)
        {{ slot }} = fetch_{{ side }}({{ slot }}_place, ahead);
    #endcall
#endmacro
