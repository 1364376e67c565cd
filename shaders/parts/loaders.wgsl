// `place_` finds a vector of one operand, and `fetch_` reads the one that is `ahead` of it along k.
//
// A place past an edge is moved to the edge, because a branch would make each load wait for the
// last. What is then read past `outer` only reaches sums that are never stored. What is read past
// the end of k must be trimmed to zero before it is multiplied.
#for operand in [a, b] if not operand.is_staged
#filter replace("OPERAND", operand.name)
    #set base = "locate_a(pair_at(job, outer))" if operand.is_grouped else "job.OPERAND_base"
    #set has_blocks = operand.lanes == 16 and not operand.is_bytes
    #set outside = "OPERAND_padding()" if operand.is_padded else "OPERAND_Vector(0)"

alias OPERAND_Vector = {{ "SubBlock" if has_blocks else "vec4u" if operand.lanes > 4 else vector(type, 4) }};
// The elements in a vector, and whether they lie along k or along outer.
const OPERAND_width = {{ operand.lanes if operand.lanes > 4 else 4 }}u;
const OPERAND_along_k = {{ 1 if operand.along_k else 0 }}u;
// For four elements that are read one by one, how far along k each is from the first.
const OPERAND_lane_ks = vec4u({{ "0u, 1u, 2u, 3u" if operand.along_k and operand.lanes == 1 else "" }});
    #if operand.is_bytes
        #include "parts/bytes"
    #endif

    #if operand.sums_windows
        #include "parts/summed_windows"
    #elif operand.windows
        #include "parts/window"

// Implicit GEMM: a convolution's image is read as the matrix whose rows are its windows. k counts taps, then channels.
struct OPERAND_Place {
    window: Window,
    base: u32,
    k: u32,
}

fn place_OPERAND(job: Job, outer: u32, k: u32) -> OPERAND_Place {
    let window = window_at(min(job.OPERAND_outer + outer, p.OPERAND_size - 1u));
    return OPERAND_Place(window, job.OPERAND_base, min(k, job.k_end - OPERAND_width));
}

fn fetch_OPERAND(place: OPERAND_Place, ahead: u32) -> OPERAND_Vector {
    let k = place.k + ahead;
    let number = quotient(k, p.per_group_channels);
    let tap = tap_of(place.window, number);
        #if operand.lanes == 1
    let at = place.base + tap.at + (k - number * p.group_channels + vec4u(0u, 1u, 2u, 3u)) * p.OPERAND_k_stride;
    let kept = select(vec4u(), at, tap.inside);
    let values = vec4(load_OPERAND(kept.x), load_OPERAND(kept.y), load_OPERAND(kept.z), load_OPERAND(kept.w));
    return select({{ outside }}, values, tap.inside);
        #else
    // A select would wait for the load, which is not needed until the next step.
    var values = {{ outside }};
    if tap.inside {
        values = load_OPERAND(place.base + tap.at + k - number * p.group_channels);
    }
    return values;
        #endif
}
    #elif operand.lanes == 1
// The positions of four elements.
alias OPERAND_Place = vec4u;

fn place_OPERAND(job: Job, outer: u32, k: u32) -> OPERAND_Place {
    let lane_outers = vec4u(0u, 1u, 2u, 3u) - OPERAND_lane_ks;
    let outers = min(job.OPERAND_outer + outer + lane_outers, vec4u(p.OPERAND_size - 1u));
    let ks = min(k + OPERAND_lane_ks, vec4u(job.k_end - 1u));
    return {{ base }} + outers * p.OPERAND_outer_stride + ks * p.OPERAND_k_stride;
}

fn fetch_OPERAND(place: OPERAND_Place, ahead: u32) -> OPERAND_Vector {
    let at = place + ahead * p.OPERAND_k_stride;
    return vec4(load_OPERAND(at.x), load_OPERAND(at.y), load_OPERAND(at.z), load_OPERAND(at.w));
}
    #else
// The number of a vector.
alias OPERAND_Place = u32;

fn place_OPERAND(job: Job, outer: u32, k: u32) -> OPERAND_Place {
    let kept_outer = min(job.OPERAND_outer + outer, p.OPERAND_size - select(OPERAND_width, 1u, OPERAND_along_k == 1u));
    let kept_k = min(k, job.k_end - select(1u, OPERAND_width, OPERAND_along_k == 1u));
    return ({{ base }} + kept_outer * p.OPERAND_outer_stride + kept_k * p.OPERAND_k_stride) / OPERAND_width;
}

fn fetch_OPERAND(place: OPERAND_Place, ahead: u32) -> OPERAND_Vector {
    return load_OPERAND((place + ahead * p.OPERAND_k_stride / OPERAND_width) * OPERAND_width);
}
    #endif

fn trimmed_OPERAND(job: Job, outer: u32, k: u32) -> OPERAND_Vector {
    let found = fetch_OPERAND(place_OPERAND(job, outer, k), 0u);
    #if has_blocks
    return SubBlock(found.codes, select(0.0, found.scale, k < job.k_end), select(0.0, found.offset, k < job.k_end));
    #else
    return select(OPERAND_Vector(0), found, k + OPERAND_lane_ks < vec4u(job.k_end));
    #endif
}
#endfilter
#endfor
