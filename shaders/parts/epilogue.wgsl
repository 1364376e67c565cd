#if epilogue.position
    #set index_type = epilogue.position
    #include "parts/position"

#endif
fn expression(
#if epilogue.result
    result: {{ epilogue.result }},
#endif
#if epilogue.neighbour
    neighbour: {{ epilogue.result }},
#endif
#for input in epilogue.inputs
    {{ input.name }}: {{ input.type }},
#endfor
) -> {{ epilogue.type }} {
#for step in epilogue.steps
    let v{{ loop.index0 }} = {{ step }};
    #if loop.last
    return v{{ loop.index0 }};
    #endif
#endfor
}

// Applies the expression to the element at `index`{{ ["", ", and to the one after it", ", and to the three after it"][epilogue.lanes // 2] }}, and stores it.
#if not epilogue.result
fn epilogue(index: u32) {
#else
fn epilogue(index: u32, result: {{ vector(epilogue.result, epilogue.lanes) }}) {
#endif
#if epilogue.position
    if !position_fits() {
        return;
    }
#endif
#set each = 2 if epilogue.joins_pairs else 1
#set first = "index / 2u" if epilogue.joins_pairs else "index"
#set shift = " + shift()" if epilogue.position else ""
#for input in epilogue.inputs if input.spread != "scattered"
    let {{ input.name }}_here = load_{{ input.name }}(locate_{{ input.name }}(index));
#endfor
#for lane in range(epilogue.lanes // each)
    let out{{ lane }} = expression(
    #if epilogue.result
        result{{ "[" ~ lane * each ~ "]" if epilogue.lanes > 1 else "" }},
    #endif
    #if epilogue.neighbour
        result[{{ [1, 0, 3, 2][lane * each] }}],
    #endif
    #for input in epilogue.inputs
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
#if epilogue.spread == "vector"
    store_output(locate_output(index){{ shift }}, {{ "vec4(out0, out1, out2, out3)" if epilogue.lanes == 4 else "vec2(out0, out1)" }});
#else
    #for lane in range(epilogue.lanes // each)
    store_output(locate_output({{ first }} + {{ lane }}u){{ shift }}, out{{ lane }});
    #endfor
#endif
}
