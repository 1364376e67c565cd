//! A WGSL expression, as an elementwise operation.

use std::sync::{Mutex, PoisonError};

use crate::error::{Error, Result};

/// With the result and the status word, these fit any device's bindings.
const MOST_ARGUMENTS: usize = 6;

/// A WGSL expression of f32 arguments, which [`Value::formula`](crate::Value::formula) applies to each element.
///
/// It fuses as a built-in function does, and the shader that it lands in runs with every check on. Each
/// distinct formula is kept until the program ends, so pass a number that varies as an argument.
///
/// ```
/// use tilewright::{DType, Formula, Gpu, Graph, Tensor};
///
/// let softsign = Formula::new("softsign", &["x", "scale"], "scale * x / (1.0 + abs(x))")?;
/// let g = Graph::new();
/// g.output("y", g.input("x", DType::F32, [2]).formula(softsign, &[4.0.into()]));
///
/// let outputs = Gpu::new()?.compile(g)?.run(&[("x", &Tensor::new([2], [1.0_f32, -3.0])?)])?;
/// assert_eq!(outputs["y"].as_slice::<f32>()?, [2.0, -3.0]);
/// # Ok::<(), tilewright::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Formula(&'static Definition);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Definition {
    number: usize,
    name: String,
    arguments: usize,
    /// All of the function after its name.
    rest: String,
}

impl Formula {
    /// `name` is for plans and messages. The expression may use its one to six `arguments` and WGSL's built-in
    /// functions. A mistake is an [`Error::Shader`] that points at its line. In a browser, that comes with the first run.
    pub fn new(name: &str, arguments: &[&str], expression: &str) -> Result<Self> {
        let refuse = |reason| Err(Error::Shader { kernel: name.to_owned(), reason });
        if !(1..=MOST_ARGUMENTS).contains(&arguments.len()) {
            return refuse(format!("a formula takes 1 to {MOST_ARGUMENTS} arguments, not {}", arguments.len()));
        }
        let declared: Vec<String> = arguments.iter().map(|argument| format!("{argument}: f32")).collect();
        let start = format!("({}) -> f32 {{\n    return f32((\n", declared.join(", "));
        let rest = format!("{start}{expression}\n    ));\n}}\n");
        #[cfg(not(target_family = "wasm"))]
        {
            let (source, first) = (format!("fn formula{rest}"), "fn formula".len() + start.len());
            let module = super::reflect::validated(name, &source, first..first + expression.len())?;
            if module.functions.len() + module.entry_points.len() > 1 {
                return refuse("a formula is one expression".into());
            }
        }

        static KNOWN: Mutex<Vec<&Definition>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let number = known.iter().position(|own| own.name == name && own.rest == rest).unwrap_or(known.len());
        if number == known.len() {
            known.push(Box::leak(Box::new(Definition { number, name: name.into(), arguments: arguments.len(), rest })));
        }
        Ok(Self(known[number]))
    }

    pub(crate) fn name(self) -> &'static str {
        &self.0.name
    }

    pub(crate) fn arguments(self) -> usize {
        self.0.arguments
    }

    /// What a shader calls it.
    pub(crate) fn function(self) -> String {
        format!("formula{}", self.0.number)
    }

    pub(crate) fn source(self) -> String {
        format!("\nfn {}{}", self.function(), self.0.rest)
    }
}
