// A few rows times a matrix, which is read once. A team of threads shares four columns, and each
// member takes its turn of the 4 by 4 blocks down them.

#include "parts/bindings"

#include "parts/epilogue"

#include "parts/matmul"

#import "parts/team" as team
alias Sums = vec4<{{ type }}>;

fn add_sums(a: Sums, b: Sums) -> Sums {
    return a + b;
}

{{ team.threads("Sums") }}
{{ team.combine("team_sum", "Sums", "add_sums") }}
@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group = group_index(id);
    if group >= p.end_group {
        return;
    }
    let job = job_of(group);
    let column = team_of(thread) * 4u;
#for row in range(rows)
    var sums{{ row }} = Sums();
#endfor
    for (var k = job.k_begin + member_of(thread) * 4u; k < job.k_end; k += p.team * 4u) {
#for n in range(4)
    #if right.along_k
        let b{{ n }} = trimmed_right(job, column + {{ n }}u, k);
    #else
        let b{{ n }} = trimmed_right(job, column, k + {{ n }}u);
    #endif
#endfor
#for row in range(rows)
        let a{{ row }} = trimmed_left(job, {{ row }}u, k);
    #if right.along_k
        sums{{ row }} += Sums(dot(a{{ row }}, b0), dot(a{{ row }}, b1), dot(a{{ row }}, b2), dot(a{{ row }}, b3));
    #else
        sums{{ row }} += a{{ row }}.x * b0 + a{{ row }}.y * b1 + a{{ row }}.z * b2 + a{{ row }}.w * b3;
    #endif
#endfor
    }
#for row in range(rows)
    let total{{ row }} = team_sum(thread, sums{{ row }});
#endfor
    if member_of(thread) == 0u {
#for row in range(rows)
        emit(job, {{ row }}u, column, total{{ row }});
#endfor
    }
}
