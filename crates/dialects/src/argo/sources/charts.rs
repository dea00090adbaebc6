//! Shares one index among all the charts that are followed in a repository.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use source::SourceError;
use source::chart::{Charts, IndexFile, Origin, Repository};
use tokio::time::Instant;

#[derive(Default)]
pub struct Catalogues(Mutex<HashMap<Repository, Weak<Catalogue>>>);

pub struct Catalogue {
    repository: Repository,
    known: tokio::sync::Mutex<Known>,
}

#[derive(Default)]
struct Known {
    file: Option<IndexFile>,
    /// With the time at which it was asked for.
    answer: Option<(Instant, Result<Origin, SourceError>)>,
}

impl Catalogues {
    pub fn of(&self, repository: &Repository) -> Arc<Catalogue> {
        let mut all = self.0.lock();
        if let Some(known) = all.get(repository).and_then(Weak::upgrade) {
            return known;
        }
        let catalogue = Arc::new(Catalogue {
            repository: repository.clone(),
            known: tokio::sync::Mutex::default(),
        });
        all.retain(|_, catalogue| catalogue.strong_count() > 0);
        all.insert(repository.clone(), Arc::downgrade(&catalogue));
        catalogue
    }
}

impl Catalogue {
    /// The repository as it was at `since`, or later.
    pub async fn origin(&self, charts: &Charts, since: Instant) -> Result<Origin, SourceError> {
        let (mut known, repository) = (self.known.lock().await, &self.repository);
        let is_current = |(asked, _): &&(Instant, _)| *asked >= since || repository.is_oci();
        if let Some((_, answer)) = known.answer.as_ref().filter(is_current) {
            return answer.clone();
        }
        let asked = Instant::now();
        let index = match repository.is_oci() {
            true => Ok(None),
            false => {
                let file = charts.fetch_index(repository, known.file.as_ref()).await;
                file.and_then(|file| Ok(Some(known.file.insert(file).index.clone()?)))
            }
        };
        let answer = index.map(|index| Origin::new(repository.clone(), index));
        known.answer = Some((asked, answer.clone()));
        answer
    }
}
