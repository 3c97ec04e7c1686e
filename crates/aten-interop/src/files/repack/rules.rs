//! Applies a recipe's rules to the items of a file. None of this reads the tensors' data.

use aten_native::NestedLayout;
use c10_core::{Result, ScalarType, Strided, bail, ensure, wrap_dim};

use super::glob::Glob;
use super::items::{Body, Item, NAMES_SUFFIX, Shape, Subject};
use super::{Group, Repack, Report};
use crate::files::errors::{Locate, Quoted};
use crate::files::tree::places::Places;
use crate::files::write::record::{Part, Record, Stored};
use crate::files::{SIZES_SUFFIX, TensorFile, VALUES_SUFFIX};

/// The records that a `pack` or `pad` made, and the names of their components as JSON.
pub struct Joined<'a> {
    pub name: String,
    pub records: Vec<Record<'a>>,
    pub component_names: String,
}

pub struct Editor<'a, 'r> {
    pub recipe: &'r Repack,
    pub file: &'r TensorFile,
    pub places: &'r Places,
    pub items: Vec<Item<'a>>,
    pub report: &'r mut Report,
}

impl<'a> Editor<'a, '_> {
    /// What is left as it is named, and what was joined.
    pub fn run(mut self) -> Result<(Vec<Item<'a>>, Vec<Joined<'a>>)> {
        let recipe = self.recipe;
        self.select()?;
        for (from, to) in &recipe.renames {
            self.rename(from, to).map_err(|error| error.context(rule("rename", from, to)))?;
        }
        for (glob, order) in &recipe.permutations {
            let text: Vec<_> = order.iter().map(i64::to_string).collect();
            self.permute(glob, order)
                .map_err(|it| it.context(rule("permute", glob, &text.join(","))))?;
        }
        self.report.permuted = self.subjects().filter(|(_, it)| it.is_permuted).count();
        self.cast()?;
        let joined = recipe.groups.iter().map(|group| {
            let verb = if group.padded { "pad" } else { "pack" };
            self.join(group).map_err(|error| error.context(rule(verb, &group.glob, &group.name)))
        });
        let joined = joined.collect::<Result<_>>()?;
        Ok((self.items, joined))
    }

    fn subjects(&mut self) -> impl Iterator<Item = (&str, &mut Subject<'a>)> {
        self.items.iter_mut().filter_map(|Item { name, body, .. }| match body {
            Body::Tensor(subject) => Some((&**name, &mut **subject)),
            _ => None,
        })
    }

    /// `only` and `drop`, for which the name of a container stands for all that is in it.
    fn select(&mut self) -> Result<()> {
        let Repack { only, dropped, groups, .. } = self.recipe;
        let places = self.places;
        let selects = |glob: &Glob, item: &Item<'_>| {
            glob.matches(&item.name)
                || places.names_around(&item.spot).any(|name| glob.matches(name))
        };
        for glob in only {
            let is_entry = |item: &&Item<'_>| !matches!(item.body, Body::Metadata(_));
            if !self.items.iter().filter(is_entry).any(|item| selects(glob, item)) {
                return self.matches_nothing(glob).map_err(|it| it.context(rule("only", glob, "")));
            }
        }
        for glob in dropped {
            let has_names = |item: &&Item<'_>| matches!(&item.body, Body::Tensor(it) if it.component_names.is_some());
            let owners = self.items.iter().filter(has_names).map(|item| &item.name);
            let mut owners = owners.chain(groups.iter().map(|group| &group.name));
            let takes_names = owners.any(|name| glob.matches(&format!("{name}{NAMES_SUFFIX}")));
            if !takes_names && !self.items.iter().any(|item| selects(glob, item)) {
                return self.matches_nothing(glob).map_err(|it| it.context(rule("drop", glob, "")));
            }
        }
        self.items.retain(|item| {
            let is_exempt = only.is_empty() || matches!(item.body, Body::Metadata(_));
            (is_exempt || only.iter().any(|glob| selects(glob, item)))
                && !dropped.iter().any(|glob| selects(glob, item))
        });
        Ok(())
    }

    fn rename(&mut self, from: &Glob, to: &str) -> Result<()> {
        let pieces: Vec<_> = to.split('*').collect();
        let (given, used) = (from.runs(), pieces.len() - 1);
        ensure!(
            used <= given,
            InvalidArgument,
            "the new name has {used} `*`, and the old only {given}"
        );
        let mut has_matched = false;
        for item in self.items.iter_mut().filter(|item| !matches!(item.body, Body::Metadata(_))) {
            let Some(runs) = from.runs_in(&item.name) else { continue };
            let filled = runs.iter().zip(&pieces[1..]).flat_map(|(run, piece)| [*run, *piece]);
            item.name = [pieces[0]].into_iter().chain(filled).collect();
            item.is_renamed = true;
            has_matched |= !matches!(item.body, Body::Nothing);
        }
        if has_matched { Ok(()) } else { self.matches_nothing(from) }
    }

    fn permute(&mut self, glob: &Glob, order: &[i64]) -> Result<()> {
        let rank = order.len();
        let dims = order.iter().filter_map(|&dim| Some(wrap_dim(dim, rank).ok()? as i64));
        let dims: Vec<_> = dims.collect();
        ensure!(
            (0..rank as i64).all(|dim| dims.contains(&dim)),
            InvalidArgument,
            "the order is no permutation: it must name each of 0 to {} once",
            rank - 1
        );
        let (mut named, mut selected) = (None, false);
        for Item { name, body, .. } in self.items.iter_mut().filter(|item| glob.matches(&item.name))
        {
            match body {
                Body::Tensor(subject) if subject.rank()? == rank => {
                    subject.permute(&dims).in_tensor(name)?;
                    selected = true;
                }
                Body::Tensor(subject) => _ = named.get_or_insert((name.clone(), subject.rank()?)),
                Body::Foreign(it)
                    if it.raw.is_some() && it.sizes.as_ref().is_some_and(|it| it.len() == rank) =>
                {
                    return Err(it.refusal()).in_tensor(name);
                }
                _ => {}
            }
        }
        match named {
            _ if selected => Ok(()),
            None => self.matches_nothing(glob),
            Some((name, other)) => bail!(
                InvalidArgument,
                "it selects nothing: no matching tensor has rank {rank} ({} has rank {other})",
                Quoted(&name)
            ),
        }
    }

    fn cast(&mut self) -> Result<()> {
        let Repack { dtype, kept, lossy, .. } = self.recipe;
        for (verb, globs) in [("keep", kept), ("lossy", lossy)] {
            for glob in globs {
                if !self.subjects().any(|(name, _)| glob.matches(name)) {
                    return self
                        .matches_nothing(glob)
                        .map_err(|it| it.context(rule(verb, glob, "")));
                }
            }
        }
        let Some(target) = *dtype else { return Ok(()) };
        let is_float = |dtype: ScalarType| dtype.is_floating_point() && dtype.is_castable();
        ensure!(is_float(target), Dtype, "dtype {target}: only floating-point casts are made");
        let mut count = 0;
        for (name, subject) in self.subjects() {
            let among = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(name));
            if is_float(subject.dtype) && subject.dtype != target && !among(kept) {
                (subject.dtype, subject.is_cast_checked) = (target, !among(lossy));
                count += 1;
            }
        }
        self.report.cast = count;
        Ok(())
    }

    fn join(&mut self, group: &Group) -> Result<Joined<'a>> {
        let Group { glob, name, padded } = group;
        ensure!(!name.is_empty(), InvalidArgument, "the result needs a name");
        let is_array = |item: &Item<'_>| matches!(item.body, Body::Tensor(_) | Body::Foreign(_));
        let mut members = Vec::new();
        for item in self.items.extract_if(.., |item| is_array(item) && glob.matches(&item.name)) {
            match item.body {
                Body::Tensor(subject) if matches!(subject.shape, Shape::Dense) => {
                    members.push((item.name, subject))
                }
                Body::Foreign(foreign) => return Err(foreign.refusal()).in_tensor(&item.name),
                _ => bail!(Shape, "tensor {}: it is nested or padded already", Quoted(&item.name)),
            }
        }
        members.sort_by(|a, b| a.0.cmp(&b.0));
        let Some((first, model)) = members.first() else { return self.matches_nothing(glob) };
        let (rank, dtype) = (model.rank()?, model.dtype);
        for pair in members.windows(2) {
            let (a, b, subject) = (Quoted(first), Quoted(&pair[1].0), &pair[1].1);
            let (other_rank, other_dtype) = (subject.rank()?, subject.dtype);
            ensure!(pair[0].0 != b.0, InvalidArgument, "two tensors are called {b}");
            ensure!(
                rank == other_rank,
                Shape,
                "{a} has rank {rank}, but {b} has rank {other_rank}"
            );
            ensure!(
                dtype == other_dtype,
                Dtype,
                "{a} has dtype {dtype}, but {b} has {other_dtype}"
            );
        }
        *if *padded { &mut self.report.padded } else { &mut self.report.packed } += members.len();

        let names: Vec<_> = members.iter().map(|(name, _)| name.as_str()).collect();
        let component_names = serde_json::Value::from(names).to_string();
        let mut parts =
            members.iter().map(|(name, it)| it.part(name)).collect::<Result<Vec<_>>>()?;
        let layout = NestedLayout::from_sizes(parts.iter().map(|part| &part.sizes))?;
        let records = if *padded {
            let sizes = layout.padded_sizes().to_vec();
            Strided::contiguous(&sizes)?;
            parts.iter_mut().for_each(|part| part.sizes.copy_from_slice(&sizes[1..]));
            vec![
                Record::new(name, Stored::Known(dtype), sizes, parts)?,
                Record::sizes_of(name, &layout)?,
            ]
        } else {
            vec![Record::nested(name, dtype, layout, parts)?]
        };
        Ok(Joined { name: name.clone(), records, component_names })
    }

    fn matches_nothing<T>(&self, glob: &Glob) -> Result<T> {
        let is_part_of = |item: &&Item<'_>| {
            let is_named = |suffix| glob.matches(&format!("{}{suffix}", item.name));
            matches!(&item.body, Body::Tensor(it) if it.sizes_spot.is_some())
                && [VALUES_SUFFIX, SIZES_SUFFIX].into_iter().any(is_named)
        };
        let hint = match (self.items.iter().find(is_part_of), self.file.tensors()) {
            (Some(whole), _) => {
                format!("a tensor and its sizes have one name, here {}", Quoted(&whole.name))
            }
            (_, []) => "it has none".to_owned(),
            (_, all) if all.iter().any(|info| glob.matches(info.name())) => {
                "an earlier rule took or renamed all that did".to_owned()
            }
            (_, all) => format!("its names are like {}", Quoted(all[all.len() / 2].name())),
        };
        let path = self.file.path().display();
        bail!(InvalidArgument, "it selects nothing: no tensor of {path} matches; {hint}")
    }
}

/// A rule as the command line spells it.
fn rule(verb: &str, glob: &Glob, value: &str) -> String {
    format!("{verb} `{}{}{value}`", glob.text(), if value.is_empty() { "" } else { "=" })
}

impl<'a> Subject<'a> {
    fn rank(&self) -> Result<usize> {
        match &self.shape {
            Shape::Nested(layout) => Ok(layout.rank()),
            Shape::Dense | Shape::Padded(_) => Ok(self.data.sizes()?.len()),
        }
    }

    fn permute(&mut self, dims: &[i64]) -> Result<()> {
        let stays = |dim: usize| dims.get(dim).is_none_or(|&from| from == dim as i64);
        ensure!(
            matches!(self.shape, Shape::Dense) || stays(0),
            Shape,
            "it is nested or padded, so dim 0 counts its components and cannot move"
        );
        ensure!(
            self.dtype != ScalarType::Float4_e2m1fn_x2 || stays(dims.len().max(1) - 1),
            Dtype,
            "its 4-bit floats are paired along the last dimension, which so cannot move"
        );
        if !matches!(self.shape, Shape::Nested(_)) {
            self.data = self.data.permuted(dims)?;
        }
        if let Shape::Nested(layout) | Shape::Padded(layout) = &mut self.shape {
            *layout = layout.permute(dims)?;
        }
        self.is_permuted = true;
        Ok(())
    }

    /// Its elements, of which a message speaks as `name`.
    pub fn part(&self, name: &str) -> Result<Part<'a>> {
        let part = match &self.shape {
            Shape::Nested(layout) => Part::nested(self.data.clone(), layout.clone()),
            Shape::Dense | Shape::Padded(_) => Part::dense(self.data.clone())?,
        };
        Ok(Part {
            checked_as: self.is_cast_checked.then(|| name.to_owned()).into_iter().collect(),
            ..part
        })
    }
}
