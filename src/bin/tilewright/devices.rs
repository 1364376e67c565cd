//! The flags that choose the devices, and how those are opened.

use std::path::PathBuf;

use clap::Args;
use tilewright::{AdapterInfo, AdapterKind, Error, Gpu, GpuOptions, Group, Result};

use crate::{tune, with};

#[derive(Args, Clone)]
pub struct Devices {
    /// The adapter to use: its number in `info`, or a part of its name. A language model and `finetune` take several, as in 0,1 [default: the fastest]
    #[arg(long, global = true, value_name = "NUMBER|NAME", value_parser = Adapters::parse)]
    adapter: Option<Adapters>,

    /// Use no optional feature, WebGPU's default limits, and every runtime check
    #[arg(long, global = true)]
    pub portable: bool,

    /// Refuse work that needs more device memory than this, such as 512MiB or 2GB. Several adapters may each have their own, as in 8GB,4GB
    #[arg(long, global = true, value_name = "SIZE", value_delimiter = ',', value_parser = |text: &str| parse_size::parse_size(text))]
    memory_budget: Vec<u64>,

    /// Write each plan and each shader into a folder
    #[arg(long, global = true, value_name = "FOLDER")]
    dump: Option<PathBuf>,
}

/// The number or the name of each.
#[derive(Clone)]
struct Adapters(Vec<String>);

impl Adapters {
    /// A comma within brackets is part of a name, as in "llvmpipe (LLVM 15.0.6, 256 bits)".
    fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let mut depth = 0;
        let parts = |letter: char| {
            depth += i32::from(letter == '(') - i32::from(letter == ')');
            letter == ',' && depth == 0
        };
        let all = Vec::from_iter(text.split(parts).map(|own| own.trim().to_owned()));
        if all.len() > 1 && all.iter().any(String::is_empty) { Err("one of its names is empty") } else { Ok(Self(all)) }
    }
}

impl Devices {
    pub fn count(&self) -> usize {
        self.adapter.as_ref().map_or(1, |all| all.0.len())
    }

    /// For work that takes only one.
    pub fn open(&self) -> Result<Gpu> {
        self.refuse_several()?;
        self.open_member(0)
    }

    pub fn refuse_several(&self) -> Result<()> {
        let reason = "it names several, which only a language model and `finetune` can use";
        if self.count() > 1 { Err(Error::input("--adapter", reason)) } else { Ok(()) }
    }

    pub fn open_all(&self) -> Result<Group> {
        self.open_beside(&self.open_member(0)?)
    }

    /// Opens all but the first, one at a time.
    pub fn open_beside(&self, first: &Gpu) -> Result<Group> {
        let others = (1..self.count()).map(|rank| self.open_member(rank));
        Group::new([Ok(first.clone())].into_iter().chain(others).collect::<Result<Vec<_>>>()?)
    }

    pub fn open_member(&self, rank: usize) -> Result<Gpu> {
        let names = self.adapter.as_ref().map_or(&[][..], |all| &all.0);
        let gpu = Gpu::with_options(&self.options(rank)?)?;
        if !names[..rank].iter().any(|earlier| *earlier == names[rank]) {
            mention_if_software(gpu.adapter());
        }
        Ok(gpu)
    }

    /// Each one's name and the bytes that it has room for, with no device opened.
    pub fn described(&self) -> Result<Vec<(String, Option<u64>)>> {
        let describe = |rank: usize| {
            let adapter =
                Gpu::adapters(&self.options(rank)?)?.into_iter().find(|own| own.selected).expect("one is chosen");
            Ok((adapter.name, self.budget(rank)?.or(adapter.memory)))
        };
        (0..self.count()).map(describe).collect()
    }

    pub fn options(&self, rank: usize) -> Result<GpuOptions> {
        let adapter = self.adapter.as_ref().map(|all| &all.0[rank]);
        let options = with(GpuOptions::default().portable(self.portable), adapter, GpuOptions::adapter);
        let options = with(
            with(options, self.budget(rank)?, GpuOptions::memory_budget),
            self.dump.as_ref(),
            GpuOptions::dump_folder,
        );
        Ok(with(options, tune::folder(), GpuOptions::tuning_folder))
    }

    pub fn budget(&self, rank: usize) -> Result<Option<u64>> {
        match &self.memory_budget[..] {
            [] | [_] => Ok(self.memory_budget.first().copied()),
            each if each.len() == self.count() => Ok(Some(each[rank])),
            _ => Err(Error::input("--memory-budget", "it takes one size, or one for each adapter")),
        }
    }
}

pub fn mention_if_software(adapter: &AdapterInfo) {
    if adapter.kind == AdapterKind::Software {
        note!("note: {} is a software adapter. It runs on the CPU, so it is right but slow.", adapter.name);
    }
}
