// A few rows times a matrix, which is read once. A team of threads shares four columns, and each
// member takes its turns down them, some quads of k at a time.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#set has_runs = right.lanes == 16
{#- The quads in one load. #}
#set span = right.lanes // 4 if right.lanes > 4 else 1
#set slots = rows + (1 if normed else 0)
#set shares = 8 if team > 16 else team
alias Sums = vec4<{{ type }}>;
const TEAM = {{ team }}u;
const TEAMS = {{ teams }}u;
const THREADS = TEAM * TEAMS;

// Each member's sums, by slot and then by team. A slot is one row{{ ", or the squares of the rows" if normed else "" }}.
const STRIDE = {{ team + 1 if team >= 8 else team }}u;
var<workgroup> by_member: array<Sums, {{ slots }}u * TEAMS * STRIDE>;
#if shares < team
// The same, once the members of a large team are added up into a few shares.
var<workgroup> by_share: array<Sums, {{ slots }}u * TEAMS * {{ shares }}u>;
#endif

fn total_of(slot: u32, team: u32) -> Sums {
    var total = Sums();
#for n in range(shares)
    total += {{ "by_share" if shares < team else "by_member" }}[(slot * TEAMS + team) * {{ shares ~ "u" if shares < team else "STRIDE" }} + {{ n }}u];
#endfor
    return total;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group);
    // Neighbouring threads read neighbours in memory.
    let thread = local % THREADS;
    let member = {{ "thread % TEAM" if right.along_k else "thread / TEAMS" }};
    let team = {{ "thread / TEAM" if right.along_k else "thread % TEAMS" }};
    let column = team * 4u;
#for slot in range(slots)
    var sums{{ slot }} = Sums();
#endfor

    for (var k = job.k_begin + member * {{ span * 4 }}u; k < job.k_end; k += TEAM * {{ quads * 4 }}u) {
#for quad in range(quads)
        let k{{ quad }} = k + {{ quad // span * span * 4 }}u * TEAM + {{ quad % span * 4 }}u;
    #for row in range(rows)
        #set a = "a" ~ row ~ "_" ~ quad
        var {{ a }} = {{ "fetch_left(place_left(job, " ~ row ~ "u, k), " ~ quad * 4 ~ "u)" if has_runs else "trimmed_left(job, " ~ row ~ "u, k" ~ quad ~ ")" }};
        #if normed
        // A norm scales a whole row, so it can wait for the sums.
        sums{{ rows }}[{{ row }}] += dot({{ a }}, {{ a }});
        {{ a }} *= load_gain({{ "k" ~ quad if has_runs else "min(k" ~ quad ~ ", p.k - 4u)" }});
        #endif
    #endfor
#endfor
#for n in range(4)
    #if has_runs
        let run{{ n }} = fetch_right(place_right(job, column + {{ n }}u, k), 0u);
    #endif
    #for quad in range(quads)
        #if has_runs
        let b{{ n }}_{{ quad }} = right_levels(run{{ n }}.codes[{{ quad }}]);
        #elif span == 2
            #if quad % 2 == 0
        let bits{{ n }}_{{ quad // 2 }} = trimmed_right(job, column + {{ n }}u, k{{ quad }});
            #endif
        let b{{ n }}_{{ quad }} = four_{{ right.dtype }}(bits{{ n }}_{{ quad // 2 }}.{{ "zw" if quad % 2 else "xy" }});
        #elif right.along_k
        let b{{ n }}_{{ quad }} = trimmed_right(job, column + {{ n }}u, k{{ quad }});
        #else
        let b{{ n }}_{{ quad }} = trimmed_right(job, column, k{{ quad }} + {{ n }}u);
        #endif
    #endfor
#endfor
#for row in range(rows)
        var products{{ row }} = Sums();
    #for quad in range(quads)
        #for lane in range(4)
            #set at = "_" ~ quad ~ "[" ~ lane ~ "]"
            #set step = "Sums(b0" ~ at ~ ", b1" ~ at ~ ", b2" ~ at ~ ", b3" ~ at ~ ")" if right.along_k else "b" ~ lane ~ "_" ~ quad
        products{{ row }} += a{{ row }}{{ at }} * {{ step }};
        #endfor
    #endfor
    #if has_runs
        products{{ row }} = products{{ row }} * vec4f(run0.scale, run1.scale, run2.scale, run3.scale)
            + dot(a{{ row }}_0 + a{{ row }}_1 + a{{ row }}_2 + a{{ row }}_3, vec4f(1.0)) * vec4f(run0.offset, run1.offset, run2.offset, run3.offset);
    #endif
        sums{{ row }} += products{{ row }};
#endfor
    }

#for slot in range(slots)
    by_member[({{ slot }}u * TEAMS + team) * STRIDE + member] = sums{{ slot }};
#endfor
    workgroupBarrier();
#if shares < team
    for (var at = thread; at < {{ slots }}u * TEAMS * {{ shares }}u; at += THREADS) {
        var share = Sums();
    #for n in range(team // shares)
        share += by_member[at / {{ shares }}u * STRIDE + at % {{ shares }}u + {{ n * shares }}u];
    #endfor
        by_share[at] = share;
    }
    workgroupBarrier();
#endif
    for (var at = thread; at < {{ rows }}u * TEAMS; at += THREADS) {
        let row = at / TEAMS;
        var total = total_of(row, at % TEAMS);
#if normed
        let squares = total_of({{ rows }}u, at % TEAMS)[row];
        total *= inverseSqrt(squares / f32(p.k) + bitcast<f32>(p.epsilon));
#endif
        emit(job, row, at % TEAMS * 4u, total);
    }
}
