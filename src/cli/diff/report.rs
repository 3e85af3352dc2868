//! What a comparison found.

use std::collections::BTreeMap;

use serde::Serialize;

use super::prefix;
use super::verdict::Judgement;
use crate::cli::{print, table};
use crate::reconcile::{Difference, Key};

#[derive(Default, Serialize)]
pub(super) struct Report {
    pub first_items: u64,
    pub second_items: u64,
    pub only_first: u64,
    pub only_second: u64,
    pub different: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranges: Option<BTreeMap<String, u64>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Vec<ItemRow>>,
    #[serde(flatten)]
    pub judgement: Option<Judgement>,
}

#[derive(Serialize)]
pub(super) struct ItemRow {
    pub key: Key,
    pub first: Option<String>,
    pub second: Option<String>,
}

impl Report {
    pub fn add(&mut self, Difference { key, ours, theirs }: Difference) {
        *match (&ours, &theirs) {
            (_, None) => &mut self.only_first,
            (None, _) => &mut self.only_second,
            _ => &mut self.different,
        } += 1;
        self.ranges.iter_mut().for_each(|ranges| *ranges.entry(prefix(key)).or_default() += 1);
        if let Some(items) = &mut self.items {
            items.push(ItemRow {
                key,
                first: ours.map(|id| id.to_string()),
                second: theirs.map(|id| id.to_string()),
            });
        }
    }

    pub fn print(&self, [first, second]: &[String; 2]) {
        let row = |server: &String, items: u64, only_here: u64| {
            [server.clone(), items.to_string(), only_here.to_string(), self.different.to_string()]
        };
        print(table(
            ["server", "manifests", "only here", "other version there"],
            [row(first, self.first_items, self.only_first), row(second, self.second_items, self.only_second)],
        ));
        if self.only_first + self.only_second + self.different == 0 {
            print("They are in step.");
        }
        self.ranges
            .iter()
            .flatten()
            .for_each(|(prefix, count)| print(format_args!("prefix {prefix}: {count}")));
        for ItemRow { key, first, second } in self.items.iter().flatten() {
            print(format_args!(
                "{key} {} {}",
                first.as_deref().unwrap_or("-"),
                second.as_deref().unwrap_or("-")
            ));
        }
        if let Some(Judgement { verdict, note, .. }) = &self.judgement {
            print(format_args!("{first} is {verdict}."));
            note.iter().for_each(|note| print(format_args!("\nA note for its operator:\n\n{note}")));
        }
    }
}
