// A team of threads reduces one run of one row. A long row is cut into several runs, and a second
// dispatch reduces their results.

#include "parts/bindings"

#include "parts/epilogue"

#import "parts/team" as team
#if finds_index
const NOWHERE = 0xffffffffu;

struct Partial {
    value: {{ type }},
    index: u32,
}

// A partial's index, if it holds the best value. A NaN beats every number.
fn index_if_best(partial: Partial, best: {{ type }}) -> u32 {
    let holds = equal_{{ type }}(partial.value, best) | not_equal_{{ type }}(partial.value, partial.value);
    return select(NOWHERE, partial.index, holds == 1u);
}

fn join(a: Partial, b: Partial) -> Partial {
    let best = {{ function }}_{{ type }}(a.value, b.value);
    return Partial(best, min(index_if_best(a, best), index_if_best(b, best)));
}

    #if subgroup
fn shuffle(own: Partial, apart: u32) -> Partial {
    return Partial(subgroupShuffleXor(own.value, apart), subgroupShuffleXor(own.index, apart));
}

    #endif
fn element(row: u32, start: u32, at: u32) -> Partial {
    #if has_candidates
    // The first dispatch left the index of each run's best.
    let index = load_candidates(at * p.rows + row);
    #else
    let index = at;
    #endif
    return Partial(load_input(start + locate_along(index)), index);
}
#else
alias Partial = {{ type }};

fn join(a: Partial, b: Partial) -> Partial {
    return {{ function }}_{{ type }}(a, b);
}

fn element(row: u32, start: u32, at: u32) -> Partial {
    #if prologue
    let in0 = load_input(start + locate_along(at));
        #for n in others
    let in{{ n }} = load_term{{ n }}(locate_term{{ n }}_rows(row) + locate_term{{ n }}_along(at));
        #endfor
        #for step in steps
    {{ "return" if loop.last else "let v" ~ loop.index0 ~ " =" }} {{ step }};
        #endfor
    #else
    return load_input(start + locate_along(at));
    #endif
}
#endif

{{ team.threads("Partial") }}
{{ team.combine("join_team", "Partial", "join", "shuffle" if finds_index else "subgroupShuffleXor") }}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let run = group / p.groups_per_run;
    let row = group % p.groups_per_run * (THREADS / p.team) + team_of(thread);

    let identity = {{ type }}_from_bits(p.identity_low, p.identity_high);
    var own = {{ "Partial(identity, NOWHERE)" if finds_index else "identity" }};
    if row < p.rows {
        let start = locate_rows(row);
        let end = min((run + 1u) * p.run_length, p.length);
        var at = run * p.run_length + member_of(thread);
        // Four loads are in flight at a time.
        for (; at + 3u * p.team < end; at += 4u * p.team) {
            let near = join(element(row, start, at), element(row, start, at + p.team));
            let far = join(element(row, start, at + 2u * p.team), element(row, start, at + 3u * p.team));
            own = join(own, join(near, far));
        }
        for (; at < end; at += p.team) {
            own = join(own, element(row, start, at));
        }
    }
    let total = join_team(thread, own);
    if row < p.rows && member_of(thread) == 0u {
        epilogue(run * p.rows + row, {{ epilogue.result ~ "_from_u32(total.index)" if finds_index else "total" }});
    }
}
