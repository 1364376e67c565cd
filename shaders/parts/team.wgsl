{#- Teams: `p.team` threads that share one result, each `p.spacing` from the next. Both are powers
    of two and are data, so one pipeline serves every length. -#}

#macro threads(type)
const THREADS = 256u;
var<workgroup> partials: array<{{ type }}, THREADS>;

// A thread's place in its team.
fn member_of(thread: u32) -> u32 {
    return thread / p.spacing % p.team;
}

// The place of a thread's team in its workgroup.
fn team_of(thread: u32) -> u32 {
    return thread % p.spacing + thread / (p.spacing * p.team) * p.spacing;
}
#endmacro

{#- `shuffle` gets the value of the thread whose number differs in some bits, within a subgroup. #}
#macro combine(name, type, join, shuffle)
// Gives every member the same bits, by a butterfly of four. The whole workgroup must call it.
fn {{ name }}(thread: u32, own: {{ type }}) -> {{ type }} {
    var value = own;
    var span = 1u;
    #if subgroup
    for (; span < p.team && span * p.spacing < {{ subgroup }}u; span *= 2u) {
        value = {{ join }}(value, {{ shuffle }}(value, span * p.spacing));
    }
    #endif
    for (; span < p.team; span *= 4u) {
        partials[thread] = value;
        workgroupBarrier();
        let apart = span * p.spacing;
        value = {{ join }}(value, partials[thread ^ apart]);
        if span * 2u < p.team {
            value = {{ join }}(value, {{ join }}(partials[thread ^ (2u * apart)], partials[thread ^ (3u * apart)]));
        }
        workgroupBarrier();
    }
    return value;
}
#endmacro
