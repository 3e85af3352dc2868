//! The embedded store's last word on a batch of articles.

use std::collections::HashMap;

use super::shelf::Shelf;
use crate::protocol::{Article, GroupId, Kind, Policy, Refusal, Timestamp, mirror};
use crate::rules::Outcome;
use crate::store::{CatalogRecord, Location, StoreError};

/// The articles of this batch that have passed, by group: they count as held for those after them.
type Passed<'a> = HashMap<&'a GroupId, &'a Article>;

impl Shelf {
    pub fn admit(
        &self,
        articles: &[Article],
        policy: &Policy,
        now: Timestamp,
    ) -> Result<Vec<Outcome>, StoreError> {
        let mut writer = self.writer.lock();
        let (mut passed, mut outcomes, mut records) = (Passed::new(), Vec::new(), Vec::new());
        for article in articles {
            let outcome = self.judge(article, &passed, policy)?;
            if let (Outcome::Accepted, Some(&id)) = (outcome, article.id().packed()) {
                let expires = article.manifest().map(|manifest| manifest.expires.unwrap_or(now));
                let record = CatalogRecord {
                    id,
                    group: article.group().to_string(),
                    location: Location::default(),
                    received: now,
                    expires,
                };
                records.push((record, article.raw().clone()));
                passed.insert(article.group(), article);
            }
            outcomes.push(outcome);
        }
        self.store(&mut writer, records)?;
        Ok(outcomes)
    }

    fn judge(&self, article: &Article, passed: &Passed, policy: &Policy) -> Result<Outcome, StoreError> {
        let earlier = passed.get(article.group());
        if self.holds(article.id()) || earlier.is_some_and(|earlier| earlier.id() == article.id()) {
            return Ok(Outcome::Duplicate);
        }
        if self.removal(article.group().into()).is_some()
            || earlier.is_some_and(|earlier| earlier.kind() == Kind::Removal)
        {
            return Ok(Refusal::Removed.into());
        }
        let held = self.current(article.group(), passed)?;
        let ripe = article.ripe_group().map(|group| self.current(&group, passed)).transpose()?.flatten();
        Ok(mirror::admit(article, held.as_ref(), ripe.as_ref(), policy)
            .map_or_else(Outcome::from, |()| Outcome::Accepted))
    }

    fn current(&self, group: &GroupId, passed: &Passed) -> Result<Option<Article>, StoreError> {
        Ok(match passed.get(group) {
            Some(&article) => article.manifest().map(|_| article.clone()),
            None => self.manifest(group)?.and_then(|(_, raw)| Article::parse(raw).ok()),
        })
    }
}
