#if finish.position
    #set index_type = finish.position
    #include "parts/position"

#endif
fn expression(
#if finish.result
    result: {{ finish.result }},
#endif
#if finish.neighbour
    neighbour: {{ finish.result }},
#endif
#for input in finish.inputs
    {{ input.name }}: {{ input.type }},
#endfor
) -> {{ finish.type }} {
#for step in finish.steps
    let v{{ loop.index0 }} = {{ step }};
    #if loop.last
    return v{{ loop.index0 }};
    #endif
#endfor
}

// Applies the expression to the element at `index`{{ ["", ", and to the one after it", ", and to the three after it"][finish.lanes // 2] }}, and stores it.
#if not finish.result
fn finish(index: u32) {
#else
fn finish(index: u32, result: {{ vector(finish.result, finish.lanes) }}) {
#endif
#if finish.position
    if !position_fits() {
        return;
    }
#endif
#set each = 2 if finish.joins_pairs else 1
#set first = "index / 2u" if finish.joins_pairs else "index"
#set shift = " + shift()" if finish.position else ""
#for input in finish.inputs if input.spread != "scattered"
    let {{ input.name }}_here = load_{{ input.name }}(locate_{{ input.name }}(index));
#endfor
#for lane in range(finish.lanes // each)
    let out{{ lane }} = expression(
    #if finish.result
        result{{ "[" ~ lane * each ~ "]" if finish.lanes > 1 else "" }},
    #endif
    #if finish.neighbour
        result[{{ [1, 0, 3, 2][lane * each] }}],
    #endif
    #for input in finish.inputs
        #if input.spread == "scattered"
        load_{{ input.name }}(locate_{{ input.name }}({{ first }} + {{ lane }}u)),
        #elif input.spread == "vector"
        {{ input.name }}_here[{{ lane }}],
        #else
        {{ input.name }}_here,
        #endif
    #endfor
    );
#endfor
#if finish.spread == "vector"
    store_output(locate_output(index){{ shift }}, {{ "vec4(out0, out1, out2, out3)" if finish.lanes == 4 else "vec2(out0, out1)" }});
#else
    #for lane in range(finish.lanes // each)
    store_output(locate_output({{ first }} + {{ lane }}u){{ shift }}, out{{ lane }});
    #endfor
#endif
}
