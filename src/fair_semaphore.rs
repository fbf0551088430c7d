//! A semaphore at which clients take turns.
//!
//! There is a fixed number of slots, and each client has a queue of calls that wait for one. A slot that comes free
//! goes to the waiting client that holds the fewest, and among equals to the one whose last turn is longest ago. So a
//! client that queues many calls delays mainly its own. One client's calls keep their order.
//!
//! A slot passes straight from one call to the next, and counts as free only while nobody waits. A call may give up at
//! any time by dropping its future, and a slot that it was just given then passes on.
//!
//! smol's semaphore lets a newcomer pass those that wait, which under steady load starves a few calls until they
//! time out.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use smol::channel::{self, Sender};

/// The slots, and the clients that use them. It belongs to one thread.
pub struct FairSemaphore {
    /// The slots that nobody holds. It is 0 whenever a call waits.
    free: Cell<usize>,
    /// The clients that hold a slot or wait for one. The one whose turn came last is at the end.
    queues: RefCell<Vec<Rc<Queue>>>,
}

/// One slot, which goes to the next in turn when this is dropped.
pub struct FairPermit(Option<Holding>);

/// Where a slot came from, and the client that it counts against.
struct Holding {
    semaphore: Rc<FairSemaphore>,
    holder: Rc<Queue>,
}

/// One client's calls.
struct Queue {
    client: String,
    /// How many slots its running calls hold.
    held: Cell<usize>,
    /// Its waiting calls, the oldest first. The channel of one that gave up is closed.
    waiting: RefCell<VecDeque<Sender<FairPermit>>>,
}

impl FairSemaphore {
    pub fn new(count: usize) -> Rc<Self> {
        Rc::new(Self {
            free: Cell::new(count),
            queues: RefCell::default(),
        })
    }

    /// Waits for a slot. All callers without a name are one client.
    pub async fn acquire(self: &Rc<Self>, client: Option<&str>) -> FairPermit {
        let queue = self.find_or_add_queue(client.unwrap_or_default());
        if let Some(left) = self.free.get().checked_sub(1) {
            self.free.set(left);
            return self.grant(queue);
        }
        // The sender is dropped only after it has sent.
        queue.enqueue().recv().await.unwrap_or(FairPermit(None))
    }

    /// Also forgets the clients that neither hold a slot nor wait.
    fn find_or_add_queue(&self, client: &str) -> Rc<Queue> {
        let mut queues = self.queues.borrow_mut();
        queues.retain(|queue| queue.held.get() > 0 || queue.is_waiting());
        if let Some(queue) = queues.iter().find(|queue| queue.client == client) {
            return queue.clone();
        }
        let queue = Rc::new(Queue {
            client: client.into(),
            held: Cell::new(0),
            waiting: RefCell::default(),
        });
        queues.push(queue.clone());
        queue
    }

    fn grant(self: &Rc<Self>, queue: Rc<Queue>) -> FairPermit {
        queue.held.set(queue.held.get() + 1);
        FairPermit(Some(Holding {
            semaphore: self.clone(),
            holder: queue,
        }))
    }

    /// Takes the call whose turn it is. Its client moves to the end.
    fn take_next(&self) -> Option<(Rc<Queue>, Sender<FairPermit>)> {
        let mut queues = self.queues.borrow_mut();
        let waiting = (0..queues.len()).filter(|&at| queues[at].is_waiting());
        let next = waiting.min_by_key(|&at| queues[at].held.get())?;
        let queue = queues.remove(next);
        queues.push(queue.clone());
        let call = queue.waiting.borrow_mut().pop_front()?;
        Some((queue, call))
    }
}

impl Queue {
    fn enqueue(&self) -> channel::Receiver<FairPermit> {
        let (sender, turn) = channel::bounded(1);
        let mut waiting = self.waiting.borrow_mut();
        // Calls that gave up must not make the queue grow.
        if waiting.len() == waiting.capacity() {
            waiting.retain(|sender| !sender.is_closed());
        }
        waiting.push_back(sender);
        turn
    }

    /// Whether any call waits. It also drops the calls at the front that gave up.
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
        let Some(Holding { semaphore, holder }) = self.0.take() else {
            return;
        };
        // This slot still counts against its holder, who has just had a turn.
        let next = semaphore.take_next();
        holder.held.set(holder.held.get() - 1);
        match next {
            Some((queue, call)) => drop(call.try_send(semaphore.grant(queue))),
            None => semaphore.free.set(semaphore.free.get() + 1),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use smol::future::{block_on, poll_once};

    use super::FairSemaphore;

    #[test]
    fn nobody_passes_the_queue_and_no_slot_is_lost() {
        let slots = FairSemaphore::new(1);
        let held = block_on(slots.acquire(None));
        let mut queue: Vec<_> = (0..4).map(|_| Box::pin(slots.acquire(None))).collect();
        queue
            .iter_mut()
            .for_each(|waiter| assert!(block_on(poll_once(waiter)).is_none()));
        // The first gives up before its turn, and the second after its turn has come.
        drop(queue.remove(0));
        drop(held);
        assert!(
            block_on(poll_once(slots.acquire(None))).is_none(),
            "a newcomer passed"
        );
        drop(queue.remove(0));
        assert!(
            block_on(poll_once(&mut queue[1])).is_none(),
            "the last passed the third"
        );
        assert!(block_on(poll_once(&mut queue[0])).is_some());
        assert!(block_on(poll_once(&mut queue[1])).is_some());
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
    fn calls_that_give_up_and_clients_that_leave_are_forgotten() {
        let slots = FairSemaphore::new(1);
        let _held = block_on(slots.acquire(None));
        let mut patient = Box::pin(slots.acquire(None));
        assert!(block_on(poll_once(&mut patient)).is_none());
        for number in 0..100 {
            assert!(block_on(poll_once(slots.acquire(None))).is_none());
            assert!(block_on(poll_once(slots.acquire(Some(&number.to_string())))).is_none());
        }
        let queues = slots.queues.borrow();
        assert_eq!(queues.len(), 2);
        assert!(queues[0].waiting.borrow().len() < 10);
    }

    #[test]
    fn clients_take_turns() {
        assert_eq!(order_of_service(1, "aaaab"), "abaaa");
        assert_eq!(order_of_service(1, "aaaabbbbc"), "abacbabab");
        assert_eq!(order_of_service(2, "aaaaaabb"), "aababaaa");
    }
}
