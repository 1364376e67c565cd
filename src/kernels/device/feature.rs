//! The optional features, each of which a device can do without.

use std::fmt;

use super::Capabilities;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Feature {
    Cooperative,
    Subgroups,
    IntegerDots,
    F16Arithmetic,
    Int64,
    F16,
}

impl Feature {
    /// From the likeliest to be at fault when a shader does not compile.
    pub const ALL: [Self; 6] =
        [Self::Cooperative, Self::Subgroups, Self::IntegerDots, Self::F16Arithmetic, Self::Int64, Self::F16];

    /// As in [`AdapterInfo::features`](crate::AdapterInfo::features).
    pub fn name(self) -> &'static str {
        match self {
            Self::Cooperative => "cooperative-matrix",
            Self::Subgroups => "subgroups",
            Self::IntegerDots => "integer-dots",
            Self::F16Arithmetic => "f16-arithmetic",
            Self::Int64 => "int64",
            Self::F16 => "f16",
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Capabilities {
    pub fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::Cooperative => self.cooperative.is_some(),
            Feature::Subgroups => self.subgroup > 1,
            Feature::IntegerDots => self.integer_dots,
            Feature::F16Arithmetic => self.f16_arithmetic,
            Feature::Int64 => self.int64,
            Feature::F16 => self.f16,
        }
    }

    /// Those that need it go too.
    pub fn without(&self, feature: Feature) -> Self {
        let own = self.clone();
        match feature {
            Feature::Cooperative => Self { cooperative: None, ..own },
            Feature::Subgroups => Self { subgroup: 1, cooperative: None, ..own },
            Feature::IntegerDots => Self { integer_dots: false, ..own },
            Feature::F16Arithmetic => Self { f16_arithmetic: false, ..own },
            Feature::Int64 => Self { int64: false, ..own },
            Feature::F16 => Self { f16: false, f16_arithmetic: false, cooperative: None, ..own },
        }
    }
}
