//! One use of a custom kernel.

use super::CustomKernel;
use crate::tensor::{DType, Scalar};

/// The shape of a [`CustomKernel`]'s result, its grid, and its uniform.
///
/// A graph's shapes are known as it is built, so these are computed from the inputs' in plain Rust.
#[derive(Clone, Debug)]
pub struct KernelCall {
    pub(crate) shape: Vec<usize>,
    workgroups: Vec<usize>,
    members: Vec<(String, f64)>,
    pub(crate) is_zeroed: bool,
}

impl KernelCall {
    /// `workgroups` counts them along one to three axes. A device may take no more than 65,535 along each.
    pub fn new(shape: impl AsRef<[usize]>, workgroups: impl AsRef<[usize]>) -> Self {
        Self {
            shape: shape.as_ref().to_vec(),
            workgroups: workgroups.as_ref().to_vec(),
            members: Vec::new(),
            is_zeroed: true,
        }
    }

    /// Whether the result starts as zeros, as it does by default. A kernel that writes all of it saves a dispatch without.
    #[must_use]
    pub fn zeroed(self, is_zeroed: bool) -> Self {
        Self { is_zeroed, ..self }
    }

    /// Sets a member of the uniform. Each must be set, and an integer member must hold its number exactly.
    #[must_use]
    pub fn set(mut self, member: &str, number: impl Into<f64>) -> Self {
        self.members.retain(|(name, _)| name != member);
        self.members.push((member.to_owned(), number.into()));
        self
    }

    /// As [`set`](Self::set), for a size.
    #[must_use]
    pub fn set_size(self, member: &str, size: usize) -> Self {
        self.set(member, size as f64)
    }

    pub(crate) fn grid(&self) -> Result<[usize; 3], String> {
        match self.workgroups.len() {
            1..=3 => Ok(std::array::from_fn(|axis| self.workgroups.get(axis).copied().unwrap_or(1))),
            _ => Err(format!("the workgroups lie along one to three axes, not {:?}", self.workgroups)),
        }
    }

    /// The words of the kernel's uniform.
    pub(crate) fn uniform(&self, kernel: &CustomKernel) -> Result<Vec<u32>, String> {
        let (words, members) = kernel.0.uniform.as_ref().map_or((0, &[][..]), |own| (own.words, &own.members));
        if let Some((name, _)) = self.members.iter().find(|(name, _)| members.iter().all(|own| own.0 != *name)) {
            let known: Vec<&String> = members.iter().map(|(name, ..)| name).collect();
            return Err(format!("its uniform has no member {name:?}, only {known:?}"));
        }
        let mut uniform = vec![0; words];
        for (name, dtype, word) in members {
            let given = self.members.iter().find(|(own, _)| own == name);
            let number = given.ok_or_else(|| format!("the member {name:?} of its uniform is not set"))?.1;
            if *dtype != DType::F32 && Scalar::Float(number).cast(*dtype).float() != number {
                return Err(format!("the member {name:?} of its uniform is {dtype}, which cannot hold {number}"));
            }
            uniform[*word] = Scalar::Float(number).to_bits(*dtype) as u32;
        }
        Ok(uniform)
    }
}
