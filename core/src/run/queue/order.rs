//! Which of a run's models and tests wait for which.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::Project;

/// A model or a test, by its place in the project.
#[derive(Clone, Copy)]
pub(super) enum Job {
    Model(usize),
    Test(usize),
}

/// Its other fields know a job by its place in `jobs`, where the models come first.
pub(super) struct Queue {
    pub jobs: Vec<Job>,
    pub needs: Vec<Vec<usize>>,
    needed_by: Vec<Vec<usize>>,
    unfinished: Vec<usize>,
    pub ready: BTreeSet<usize>,
}

impl Queue {
    pub(super) fn new(project: &Project, order: &[usize], tests: &[usize]) -> Self {
        let graph = &project.graph;
        let places: HashMap<_, _> =
            order.iter().enumerate().map(|(at, model)| (*model, at)).collect();
        // If a parent is not in this run, the job waits for that parent's own parents instead.
        let needs_of = |parents: &[usize]| {
            let (mut needs, mut seen, mut open) = (Vec::new(), HashSet::new(), parents.to_vec());
            while let Some(parent) = open.pop() {
                match places.get(&parent) {
                    _ if !seen.insert(parent) => {}
                    Some(at) => needs.push(*at),
                    None => open.extend(graph.parents(parent)),
                }
            }
            needs
        };
        let parents = order
            .iter()
            .map(|model| graph.parents(*model))
            .chain(tests.iter().map(|test| graph.test_parents(*test)));
        let mut needs: Vec<_> = parents.map(needs_of).collect();
        for (at, test) in tests.iter().enumerate().filter(|_| !order.is_empty()) {
            let guarded = graph.guarded_by(&project.files, *test);
            // The others wait for the test through their parents.
            let is_first = |model: &&usize| {
                !graph
                    .parents(**model)
                    .iter()
                    .any(|it| guarded.contains(it) && places.contains_key(it))
            };
            guarded
                .iter()
                .filter(is_first)
                .filter_map(|model| places.get(model))
                .for_each(|place| needs[*place].push(order.len() + at));
        }
        let mut needed_by = vec![Vec::new(); needs.len()];
        for (at, needs) in needs.iter().enumerate() {
            needs.iter().for_each(|need| needed_by[*need].push(at));
        }
        let jobs = order
            .iter()
            .copied()
            .map(Job::Model)
            .chain(tests.iter().copied().map(Job::Test))
            .collect();
        let ready = (0..needs.len()).filter(|at| needs[*at].is_empty()).collect();
        Self { jobs, unfinished: needs.iter().map(Vec::len).collect(), needs, needed_by, ready }
    }

    pub(super) fn finish(&mut self, at: usize) {
        for next in &self.needed_by[at] {
            self.unfinished[*next] -= 1;
            if self.unfinished[*next] == 0 {
                self.ready.insert(*next);
            }
        }
    }
}
