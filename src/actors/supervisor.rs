//! Restarts an actor that panics or stops. actix's own supervisor does not catch panics.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, Supervised};
use futures::FutureExt;
use prometheus::IntCounterVec;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Starts actors, and ends them all when told to.
#[derive(Clone)]
pub(super) struct Supervisor {
    pub stop: CancellationToken,
    pub restarts: IntCounterVec,
}

impl Supervisor {
    /// A supervisor whose actors can also be ended on their own.
    pub fn child(&self) -> Self {
        Self { stop: self.stop.child_token(), restarts: self.restarts.clone() }
    }

    /// Runs `actor`. Its address and mailbox outlive every restart.
    pub fn start<A: Supervised + Actor<Context = Context<A>>>(
        &self,
        name: &'static str,
        actor: A,
    ) -> Addr<A> {
        self.start_in(Context::new(), name, actor)
    }

    /// Like [`Self::start`], for an actor whose address was needed before it could be made.
    pub fn start_in<A: Supervised + Actor<Context = Context<A>>>(
        &self,
        context: Context<A>,
        name: &'static str,
        actor: A,
    ) -> Addr<A> {
        let address = context.address();
        let (kept_open, restarts) = (address.clone(), self.restarts.with_label_values(&[name]));
        let mut running = context.into_future(actor);
        actix::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            // Without an address, actix would take the actor for finished.
            let _kept_open = kept_open;
            let mut pause = FIRST_PAUSE;
            loop {
                let started = Instant::now();
                let panicked = AssertUnwindSafe(&mut running).catch_unwind().await.is_err();
                // This drops the actor's unfinished work, and with it whatever that had claimed.
                running.restart();
                restarts.inc();
                if started.elapsed() > LONGEST_PAUSE {
                    pause = FIRST_PAUSE;
                }
                tracing::error!(actor = name, panicked, ?pause, "restarting an actor");
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }));
        address
    }
}

/// Tells an actor to look whether it has work.
pub(super) struct Wake;

impl Message for Wake {
    type Result = ();
}

/// Wakes one actor. Rings that come while it is busy fold into one, so nothing queues up.
#[derive(Clone, Default)]
pub(super) struct Bell(Arc<Notify>);

impl Bell {
    pub fn ring(&self) {
        self.0.notify_one();
    }

    /// Call from `Actor::started`.
    pub fn attach<A: Handler<Wake> + Actor<Context = Context<A>>>(&self, context: &mut Context<A>) {
        context.add_message_stream(futures::stream::unfold(self.clone(), |bell| async {
            bell.0.notified().await;
            Some((Wake, bell))
        }));
    }
}

#[cfg(test)]
mod tests {
    use actix::ActorContext;

    use super::*;

    struct Fragile;

    enum Order {
        Panic,
        Stop,
        Answer,
    }

    impl Message for Order {
        type Result = u8;
    }

    impl Actor for Fragile {
        type Context = Context<Self>;
    }

    impl Supervised for Fragile {}

    impl Handler<Order> for Fragile {
        type Result = u8;

        fn handle(&mut self, order: Order, context: &mut Context<Self>) -> u8 {
            match order {
                Order::Panic => panic!("as ordered"),
                Order::Stop => context.stop(),
                Order::Answer => {}
            }
            42
        }
    }

    #[test]
    fn an_actor_comes_back_at_its_address_after_a_panic_and_a_stop() {
        actix_rt::System::new().block_on(async {
            let restarts = crate::metrics::Metrics::default().actor_restarts;
            let supervisor = Supervisor { stop: CancellationToken::new(), restarts: restarts.clone() };
            let (fragile, other) = (supervisor.start("peer", Fragile), supervisor.start("offer", Fragile));
            assert!(fragile.send(Order::Panic).await.is_err());
            assert_eq!(other.send(Order::Answer).await, Ok(42));
            assert_eq!(fragile.send(Order::Stop).await, Ok(42));
            assert_eq!(fragile.send(Order::Answer).await, Ok(42));
            assert_eq!(restarts.with_label_values(&["peer"]).get(), 2);
            assert_eq!(restarts.with_label_values(&["offer"]).get(), 0);
        });
    }
}
