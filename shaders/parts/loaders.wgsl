// `place_` finds a vector of one side, and `fetch_` reads the one that is `ahead` of it along k.
//
// A place past an edge is moved to the edge, because a branch would make each load wait for the
// last. What is then read past `outer` only reaches sums that are never stored. What is read past
// the end of k must be trimmed to zero before it is multiplied.
#for side in [left, right]
    #set name = side.name
    #set along = "k" if side.along_k else "outer"
    #set lanes = "vec4u(0u, 1u, 2u, 3u)"
    #set vector = "Run" if side.lanes == 16 else "vec4u" if side.lanes == 8 else "vec4<" ~ type ~ ">"

    #if side.windows
        #include "parts/window"

// A convolution's image, as the matrix whose rows are its windows. k counts taps, then channels.
struct Patch {
    window: Window,
    base: u32,
    k: u32,
}

fn place_{{ name }}(job: Job, outer: u32, k: u32) -> Patch {
    let window = window_at(min(job.{{ name }}_outer + outer, p.{{ name }}_size - 1u));
    return Patch(window, job.{{ name }}_base, min(k, job.k_end - {{ 8 if side.lanes == 8 else 4 }}u));
}

fn fetch_{{ name }}(place: Patch, ahead: u32) -> {{ vector }} {
    let k = place.k + ahead;
    let number = quotient(k, p.per_depth);
    let tap = tap_of(place.window, number);
        #if side.lanes == 1
    let at = place.base + tap.at + (k - number * p.depth + {{ lanes }}) * p.{{ name }}_k_stride;
    let kept = select(vec4u(), at, tap.inside);
    let values = vec4(load_{{ name }}(kept.x), load_{{ name }}(kept.y), load_{{ name }}(kept.z), load_{{ name }}(kept.w));
    return select({{ vector }}(), values, tap.inside);
        #else
    // A select would wait for the load, which is not needed until the next step.
    var values = {{ vector }}();
    if tap.inside {
        values = load_{{ name }}(place.base + tap.at + k - number * p.depth);
    }
    return values;
        #endif
}
    #elif side.lanes == 1
// The positions of four elements along {{ along }}.
fn place_{{ name }}(job: Job, outer: u32, k: u32) -> vec4u {
    let outers = min(job.{{ name }}_outer + outer + {{ "vec4u()" if side.along_k else lanes }}, vec4u(p.{{ name }}_size - 1u));
    let ks = min(k + {{ lanes if side.along_k else "vec4u()" }}, vec4u(job.k_end - 1u));
    return job.{{ name }}_base + outers * p.{{ name }}_outer_stride + ks * p.{{ name }}_k_stride;
}

fn fetch_{{ name }}(place: vec4u, ahead: u32) -> {{ vector }} {
    let at = place + ahead * p.{{ name }}_k_stride;
    return vec4(load_{{ name }}(at.x), load_{{ name }}(at.y), load_{{ name }}(at.z), load_{{ name }}(at.w));
}
    #else
// The number of a vector of {{ side.lanes }} elements along {{ along }}.
fn place_{{ name }}(job: Job, outer: u32, k: u32) -> u32 {
    let kept_outer = min(job.{{ name }}_outer + outer, p.{{ name }}_size - {{ 1 if side.along_k else side.lanes }}u);
    let kept_k = min(k, job.k_end - {{ side.lanes if side.along_k else 1 }}u);
    return (job.{{ name }}_base + kept_outer * p.{{ name }}_outer_stride + kept_k * p.{{ name }}_k_stride) / {{ side.lanes }}u;
}

fn fetch_{{ name }}(place: u32, ahead: u32) -> {{ vector }} {
    return load_{{ name }}((place + ahead * p.{{ name }}_k_stride / {{ side.lanes }}u) * {{ side.lanes }}u);
}
    #endif

fn trimmed_{{ name }}(job: Job, outer: u32, k: u32) -> {{ vector }} {
    let found = fetch_{{ name }}(place_{{ name }}(job, outer, k), 0u);
    #if side.lanes == 16
    return Run(found.codes, select(0.0, found.scale, k < job.k_end), select(0.0, found.offset, k < job.k_end));
    #else
    let ks = k + {{ lanes if side.along_k and side.lanes == 1 else "vec4u()" }};
    return select({{ vector }}(), found, ks < vec4u(job.k_end));
    #endif
}
#endfor
