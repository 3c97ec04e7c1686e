//! Applies a recipe to a file's headers, so that every refusal comes before any writing.

use c10_core::{Result, ScalarType, bail, ensure, wrap_dim};

use super::glob::Glob;
use super::{Group, Repack, Report};
use crate::files::errors::{Locate, Quoted};
use crate::files::read::catalog::Content;
use crate::files::write::record::{Part, Record, Stored};
use crate::files::{TensorFile, TensorInfo};

/// An input tensor, and what is to become of it.
struct Item<'a> {
    file: &'a TensorFile,
    info: &'a TensorInfo,
    /// A nested tensor's sizes are data, so it is loaded ahead.
    nested: Option<aten_native::Tensor>,
    /// The input's dimension for each of the output's.
    order: Vec<i64>,
    permuted: bool,
    dtype: Option<ScalarType>,
}

pub fn plan<'a>(recipe: &Repack, file: &'a TensorFile) -> Result<(Vec<Record<'a>>, Report)> {
    let items = file.tensors().iter().map(|info| Item::new(file, info));
    let mut items = items.collect::<Result<Vec<_>>>()?;
    let mut report = Report { tensors_read: items.len(), ..Report::default() };
    let views = file.tensors().iter().flat_map(|info| info.content().views());
    report.bytes_read = views.fold(0, |sum, view| sum.saturating_add(view.dense_bytes()));

    for (glob, order) in &recipe.permutations {
        let text: Vec<_> = order.iter().map(i64::to_string).collect();
        let rule = format!("permute `{}={}`", glob.text(), text.join(","));
        permute(&mut items, glob, order, file).map_err(|error| error.context(rule))?;
    }
    report.permuted = items.iter().filter(|item| item.permuted).count();

    if let Some(target) = recipe.dtype {
        let is_float = |dtype: ScalarType| dtype.is_floating_point() && dtype.is_castable();
        ensure!(is_float(target), Dtype, "dtype {target}: only floating-point casts are made");
        for item in items.iter_mut().filter(|item| item.dtype.is_some_and(is_float)) {
            report.cast += usize::from(item.dtype.replace(target) != Some(target));
        }
    }

    let mut records = Vec::new();
    for group in &recipe.groups {
        let members: Vec<_> = items.extract_if(.., |it| group.glob.matches(it.name())).collect();
        let (verb, count) = match group.padded {
            true => ("pad", &mut report.padded),
            false => ("pack", &mut report.packed),
        };
        *count += members.len();
        let rule = format!("{verb} `{}={}`", group.glob.text(), group.name);
        records.extend(join(group, &members, file).map_err(|error| error.context(rule))?);
    }
    for item in &items {
        records.extend(item.records().in_tensor(item.name()).in_file(file.path())?);
    }
    report.tensors_written = records.len();
    report.bytes_written = records.iter().fold(0, |sum, it| sum.saturating_add(it.bytes()));
    Ok((records, report))
}

fn permute(items: &mut [Item<'_>], glob: &Glob, order: &[i64], file: &TensorFile) -> Result<()> {
    let rank = order.len();
    let dims: Vec<_> = order.iter().filter_map(|&dim| wrap_dim(dim, rank).ok()).collect();
    ensure!(
        (0..rank).all(|dim| dims.contains(&dim)),
        InvalidArgument,
        "the order is no permutation: it must name each of 0 to {} once",
        rank - 1
    );
    let (mut named, mut selected) = (None, false);
    for item in items.iter_mut().filter(|item| glob.matches(item.name())) {
        named.get_or_insert((item.name(), item.order.len()));
        if item.order.len() == rank {
            item.permute(&dims).in_tensor(item.name())?;
            selected = true;
        }
    }
    match named {
        None => matches_nothing(glob, file),
        Some((name, other)) if !selected => bail!(
            InvalidArgument,
            "it selects nothing: no matching tensor has rank {rank} ({} has rank {other})",
            Quoted(name)
        ),
        Some(_) => Ok(()),
    }
}

fn join<'a>(group: &Group, members: &[Item<'a>], file: &TensorFile) -> Result<Vec<Record<'a>>> {
    ensure!(!group.name.is_empty(), InvalidArgument, "the result needs a name");
    let Some(first) = members.first() else { return matches_nothing(&group.glob, file) };
    let (rank, dtype) = (first.order.len(), first.dense_dtype().in_tensor(first.name())?);
    for other in members {
        let (a, b) = (Quoted(first.name()), Quoted(other.name()));
        let (other_rank, other_dtype) = (other.order.len(), other.dense_dtype().in_tensor(b.0)?);
        ensure!(rank == other_rank, Shape, "{a} has rank {rank}, but {b} has rank {other_rank}");
        ensure!(dtype == other_dtype, Dtype, "{a} has dtype {dtype}, but {b} has {other_dtype}");
    }
    let build = if group.padded { Record::padded } else { Record::packed };
    build(&group.name, dtype, rank, members.iter().map(Item::part).collect())
}

fn matches_nothing<T>(glob: &Glob, file: &TensorFile) -> Result<T> {
    let hint = match file.tensors() {
        [] => "it has none".to_owned(),
        all if all.iter().any(|info| glob.matches(info.name())) => {
            "an earlier rule took all that did".to_owned()
        }
        all => format!("its names are like {}", Quoted(all[all.len() / 2].name())),
    };
    let path = file.path().display();
    bail!(InvalidArgument, "it selects nothing: no tensor of {path} matches; {hint}")
}

impl<'a> Item<'a> {
    fn new(file: &'a TensorFile, info: &'a TensorInfo) -> Result<Self> {
        let (nested, rank) = match info.sizes() {
            Some(sizes) => (None, sizes.len() as i64),
            None => {
                let nested = file.get(info.name())?;
                let rank = nested.dim();
                (Some(nested), rank)
            }
        };
        let order = (0..rank).collect();
        Ok(Self { file, info, nested, order, permuted: false, dtype: info.dtype() })
    }

    fn name(&self) -> &'a str {
        self.info.name()
    }

    fn permute(&mut self, dims: &[usize]) -> Result<()> {
        if let Content::Foreign(foreign) = self.info.content() {
            return Err(foreign.refusal());
        }
        let stays = |dim: usize| dims.get(dim).is_none_or(|&from| from == dim);
        ensure!(self.nested.is_none() || stays(0), Shape, "it is nested, so dim 0 cannot move");
        ensure!(
            self.dtype != Some(ScalarType::Float4_e2m1fn_x2) || stays(dims.len().max(1) - 1),
            Dtype,
            "its 4-bit floats are paired along the last dimension, which so cannot move"
        );
        self.order = dims.iter().map(|&dim| self.order[dim]).collect();
        self.permuted = true;
        Ok(())
    }

    /// Its dtype in the output, if it can be a component of a nested tensor.
    fn dense_dtype(&self) -> Result<ScalarType> {
        match self.info.content() {
            Content::Dense(view) => Ok(self.dtype.unwrap_or(view.dtype)),
            Content::Foreign(foreign) => Err(foreign.refusal()),
            Content::Nested(_) | Content::Jagged(_) => bail!(Shape, "it is nested already"),
        }
    }

    /// The data of a dense item.
    fn part(&self) -> Part<'a> {
        let (file, name, order) = (self.file, self.name(), self.order.clone());
        let sizes = self.info.sizes().unwrap_or_default();
        let sizes = order.iter().map(|&dim| sizes[dim as usize]).collect();
        Part { sizes, load: Box::new(move || file.get(name)?.permute(&order)) }
    }

    fn records(&self) -> Result<Vec<Record<'a>>> {
        let (file, info, name) = (self.file, self.info, self.name());
        if let (Some(nested), Some(dtype)) = (&self.nested, self.dtype) {
            return Record::of_nested(name, &nested.permute(&self.order)?, dtype);
        }
        let (dtype, sizes, part) = match info.content() {
            Content::Foreign(foreign) => {
                let bytes = foreign.bytes.as_ref().ok_or_else(|| foreign.refusal())?;
                let load = move || file.load_view(info, bytes).in_tensor(name).in_file(file.path());
                let part = Part { sizes: bytes.layout.sizes().to_vec(), load: Box::new(load) };
                (Stored::Foreign(foreign.dtype.clone()), foreign.sizes.clone(), part)
            }
            _ => {
                let part = self.part();
                (Stored::Known(self.dense_dtype()?), part.sizes.clone(), part)
            }
        };
        Ok(vec![Record::new(name.to_owned(), dtype, sizes, vec![part])?])
    }
}
