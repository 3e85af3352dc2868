//! A small vocabulary for saying what a JSON field must look like.

use std::ops::RangeBounds;

use crate::protocol::json::{Json, Object};

/// A condition on one value.
pub(super) trait Shape: Fn(&Json<'_>) -> bool {}

impl<F: Fn(&Json<'_>) -> bool> Shape for F {}

impl Object<'_> {
    pub(super) fn needs(&self, key: &str, shape: impl Shape) -> bool {
        self.get(key).is_some_and(shape)
    }

    pub(super) fn allows(&self, key: &str, shape: impl Shape) -> bool {
        self.get(key).is_none_or(shape)
    }
}

pub(super) fn text_where(rule: impl Fn(&str) -> bool) -> impl Shape {
    move |value: &Json<'_>| value.as_text().is_some_and(&rule)
}

/// Text whose length in characters lies in the range.
pub(super) fn text(length: impl RangeBounds<usize>) -> impl Shape {
    text_where(move |text| length.contains(&text.chars().count()))
}

pub(super) fn one_of(words: &[&str]) -> impl Shape {
    text_where(|text| words.contains(&text))
}

pub(super) fn integer(range: impl RangeBounds<usize>) -> impl Shape {
    move |value: &Json<'_>| value.as_integer().is_some_and(|number| range.contains(&number))
}

pub(super) fn object(rule: impl Fn(&Object<'_>) -> bool) -> impl Shape {
    move |value: &Json<'_>| value.as_object().is_some_and(&rule)
}

pub(super) fn list(length: impl RangeBounds<usize>, item: impl Shape) -> impl Shape {
    move |value: &Json<'_>| {
        value.as_list().is_some_and(|items| length.contains(&items.len()) && items.iter().all(&item))
    }
}

/// A list of texts that `identify` maps to distinct values, and never to None.
pub(super) fn set<T: Ord>(
    length: impl RangeBounds<usize>,
    identify: impl Fn(&str) -> Option<T>,
) -> impl Shape {
    move |value: &Json<'_>| {
        value.as_list().filter(|items| length.contains(&items.len())).is_some_and(|items| {
            let distinct: std::collections::BTreeSet<_> =
                items.iter().filter_map(|item| identify(item.as_text()?)).collect();
            distinct.len() == items.len()
        })
    }
}

/// Servers compare `v` with 1 loosely.
pub(super) fn is_version_1(value: &Json<'_>) -> bool {
    matches!(value, Json::Integer("1") | Json::Float(1.0) | Json::Bool(true))
}
