//! A number of slots, for which clients take turns.
//!
//! A slot that comes free goes to the waiting client that holds the fewest, and among equals to the one whose last
//! turn is longest ago. So a client that queues many calls delays mainly its own. One client's calls keep their order.
//!
//! smol's semaphore lets a newcomer pass those that wait, which under steady load starves a few calls until they
//! time out.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use smol::channel::{self, Sender};

pub struct FairSemaphore {
    free: Cell<usize>,
    /// The clients that hold a slot or wait for one. The one whose turn came last is at the end.
    lines: RefCell<Vec<Rc<Line>>>,
}

/// Goes to the next in turn when it is dropped.
pub struct FairPermit(Option<(Rc<FairSemaphore>, Rc<Line>)>);

/// One client's calls.
struct Line {
    client: String,
    held: Cell<usize>,
    waiting: RefCell<VecDeque<Sender<FairPermit>>>,
}

impl FairSemaphore {
    pub fn new(count: usize) -> Rc<Self> {
        Rc::new(Self {
            free: Cell::new(count),
            lines: RefCell::default(),
        })
    }

    /// All callers without a name are one client.
    pub async fn acquire(self: &Rc<Self>, client: Option<&str>) -> FairPermit {
        let line = self.line_of(client.unwrap_or_default());
        if let Some(left) = self.free.get().checked_sub(1) {
            self.free.set(left);
            return self.grant(line);
        }
        // The sender is dropped only after it has sent.
        line.join().recv().await.unwrap_or(FairPermit(None))
    }

    fn line_of(&self, client: &str) -> Rc<Line> {
        let mut lines = self.lines.borrow_mut();
        lines.retain(|line| line.held.get() > 0 || line.is_waiting());
        if let Some(line) = lines.iter().find(|line| line.client == client) {
            return line.clone();
        }
        let line = Rc::new(Line {
            client: client.into(),
            held: Cell::new(0),
            waiting: RefCell::default(),
        });
        lines.push(line.clone());
        line
    }

    fn grant(self: &Rc<Self>, line: Rc<Line>) -> FairPermit {
        line.held.set(line.held.get() + 1);
        FairPermit(Some((self.clone(), line)))
    }

    /// The call whose turn it is. Its client moves to the end.
    fn take_next(&self) -> Option<(Rc<Line>, Sender<FairPermit>)> {
        let mut lines = self.lines.borrow_mut();
        let waiting = (0..lines.len()).filter(|&at| lines[at].is_waiting());
        let next = waiting.min_by_key(|&at| lines[at].held.get())?;
        let line = lines.remove(next);
        lines.push(line.clone());
        let call = line.waiting.borrow_mut().pop_front()?;
        Some((line, call))
    }
}

impl Line {
    fn join(&self) -> channel::Receiver<FairPermit> {
        let (sender, turn) = channel::bounded(1);
        let mut waiting = self.waiting.borrow_mut();
        // Calls that gave up must not make the line grow.
        if waiting.len() == waiting.capacity() {
            waiting.retain(|sender| !sender.is_closed());
        }
        waiting.push_back(sender);
        turn
    }

    /// Also clears the head of the line of calls that gave up.
    fn is_waiting(&self) -> bool {
        let mut waiting = self.waiting.borrow_mut();
        while waiting.front().is_some_and(Sender::is_closed) {
            waiting.pop_front();
        }
        !waiting.is_empty()
    }
}

impl Drop for FairPermit {
    fn drop(&mut self) {
        let Some((slots, holder)) = self.0.take() else {
            return;
        };
        // This slot still counts against its holder, who has just had a turn.
        let next = slots.take_next();
        holder.held.set(holder.held.get() - 1);
        match next {
            Some((line, call)) => drop(call.try_send(slots.grant(line))),
            None => slots.free.set(slots.free.get() + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use smol::future::{block_on, poll_once};

    use super::FairSemaphore;

    #[test]
    fn nobody_passes_the_line_and_no_slot_is_lost() {
        let slots = FairSemaphore::new(1);
        let held = block_on(slots.acquire(None));
        let mut line: Vec<_> = (0..4).map(|_| Box::pin(slots.acquire(None))).collect();
        line.iter_mut()
            .for_each(|waiter| assert!(block_on(poll_once(waiter)).is_none()));
        // The first gives up before its turn, and the second after its turn has come.
        drop(line.remove(0));
        drop(held);
        assert!(
            block_on(poll_once(slots.acquire(None))).is_none(),
            "a newcomer passed"
        );
        drop(line.remove(0));
        assert!(
            block_on(poll_once(&mut line[1])).is_none(),
            "the last passed the third"
        );
        assert!(block_on(poll_once(&mut line[0])).is_some());
        assert!(block_on(poll_once(&mut line[1])).is_some());
        let only = block_on(poll_once(slots.acquire(None)));
        assert!(only.is_some() && block_on(poll_once(slots.acquire(None))).is_none());
    }

    /// Each letter is a call of that client. They all arrive at once, and end in the order that they began.
    fn order_of_service(count: usize, arrivals: &str) -> String {
        let slots = FairSemaphore::new(count);
        let clients = (0..arrivals.len()).map(|at| &arrivals[at..=at]);
        let mut calls: Vec<_> = clients
            .map(|client| (client, Box::pin(slots.acquire(Some(client)))))
            .collect();
        let mut running = VecDeque::new();
        let mut order = String::new();
        while !calls.is_empty() {
            calls.retain_mut(|(client, call)| {
                let Some(slot) = block_on(poll_once(call)) else {
                    return true;
                };
                running.push_back(slot);
                order += client;
                false
            });
            assert!((1..=count).contains(&running.len()));
            running.pop_front();
        }
        order
    }

    #[test]
    fn clients_take_turns() {
        assert_eq!(order_of_service(1, "aaaab"), "abaaa");
        assert_eq!(order_of_service(1, "aaaabbbbc"), "abacbabab");
        assert_eq!(order_of_service(2, "aaaaaabb"), "aababaaa");
    }
}
