//! Finds the candidates that repeat another one, so that they take one place between them.

use foldhash::HashMap;
use memoryd_protocol::Millis;

use super::pool::{CandidatePool, Scored};
use crate::Slot;
use crate::vectors::RotatedVector;

/// A question of up to this many words holds no answer, so one that is this near to another is a copy of it.
const BARE_QUESTION_WORDS: u16 = 8;
const SAME_QUESTION: f32 = 0.8;
/// An agent rewords its reply each time. A short one is a copy of another that is this near and has the same
/// names, numbers and negations. Any other statement is a copy only if its words are the same.
const SHORT_REPLY_WORDS: u16 = 40;
const SAME_REPLY: f32 = 0.88;
/// A candidate is compared by its vector with at most this many groups.
const MAX_COMPARED: usize = 128;
/// The latest copy stands for its group if it has this share of the best one's score.
const NEARLY_AS_GOOD: f32 = 0.8;
const DAY_MS: Millis = 86_400_000;

/// Exact copies have the same key: the wording, the turn that a one-word answer replies to, and the day or due
/// time that tells two occurrences apart.
type Key = (u64, Option<u64>, Option<Millis>);

impl CandidatePool<'_> {
    fn key(&self, Scored { slot, signals, .. }: &Scored) -> Option<Key> {
        let (row, profile) = (self.index.table.packed.get(*slot), self.index.words.profile(*slot));
        let previous =
            self.index.turns.around(*slot)[0].filter(|_| profile.words <= 2 && !profile.is_question);
        let occasion =
            row.rare().due_at.or((signals.date == 1.0).then(|| row.observed_at().div_euclid(DAY_MS)));
        (profile.wording != 0 && row.rare().call.is_none())
            .then(|| (profile.wording, previous.map(|turn| self.index.words.profile(turn).wording), occasion))
    }

    /// Returns the cosine from which a turn is a copy in other words, and the details that must be equal.
    fn rewording(&self, slot: Slot) -> Option<(f32, Option<u16>)> {
        let profile = self.index.words.profile(slot);
        self.index.turns.session(slot)?;
        if profile.is_question && profile.words <= BARE_QUESTION_WORDS {
            return Some((SAME_QUESTION, None));
        }
        (self.index.is_reply(slot) && (3..=SHORT_REPLY_WORDS).contains(&profile.words))
            .then_some((SAME_REPLY, Some(profile.details)))
    }

    /// Marks all but one candidate of each group of copies, and returns how many it marked. `scored` must have
    /// the best first.
    pub fn mark_copies(&self, scored: &mut [Scored]) -> usize {
        let mut groups: Vec<Vec<usize>> = Vec::new();
        let mut by_key = HashMap::<Key, usize>::default();
        let mut by_vector = Vec::<(usize, Option<u16>, RotatedVector)>::new();
        for (position, candidate) in scored.iter().enumerate() {
            let Some(key) = self.key(candidate) else { continue };
            let slot = candidate.slot;
            let group = *by_key.entry(key).or_insert_with(|| {
                let comparable =
                    self.search.as_ref().filter(|_| candidate.cosine.is_some() && key.2.is_none());
                if let Some((search, (least, details))) = comparable.zip(self.rewording(slot)) {
                    let is_same = |(_, theirs, vector): &&(usize, Option<u16>, RotatedVector)| {
                        *theirs == details && search.cosine_with(slot, vector) >= least
                    };
                    if let Some((group, ..)) = by_vector.iter().find(is_same) {
                        return *group;
                    }
                    if by_vector.len() < MAX_COMPARED {
                        by_vector.push((groups.len(), details, search.vector_of(slot)));
                    }
                }
                groups.len()
            });
            groups.resize_with(groups.len().max(group + 1), Vec::new);
            groups[group].push(position);
        }

        let mut marked = 0;
        for group in groups.into_iter().filter(|group| group.len() > 1) {
            let least = NEARLY_AS_GOOD * scored[group[0]].score;
            let good = group.iter().copied().filter(|&position| scored[position].score >= least);
            let kept = good
                .max_by_key(|&position| self.index.table.packed.get(scored[position].slot).statement_order());
            for position in group.into_iter().filter(|&position| Some(position) != kept) {
                scored[position].signals.is_copy = true;
                scored[position].update_score();
                marked += 1;
            }
        }
        marked
    }
}
