//! Runs actors, and restarts one that panics with fresh state. actix's own supervisor does not catch panics.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use actix::dev::Request;
use actix::{ActorFutureExt, Addr, AsyncContext, AtomicResponse, Context, Handler, Message, WrapFuture};
use futures::FutureExt;
use futures::future::{BoxFuture, LocalBoxFuture};
use prometheus::IntCounterVec;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// State that handles one message at a time. Its messages are the methods that call [`Address::ask`].
pub(crate) trait Actor: 'static {
    /// Looks whether work is due. Runs when the actor's [`Bell`] rings.
    async fn wake(&mut self) {}
}

/// Wakes one actor. Rings that come while it is busy fold into one, so nothing queues up.
#[derive(Clone, Default)]
pub(crate) struct Bell(Arc<Notify>);

impl Bell {
    pub fn ring(&self) {
        self.0.notify_one();
    }

    /// Takes the next ring, for an actor that is at work and will look at once.
    pub async fn rung(&self) {
        self.0.notified().await;
    }
}

/// Where an actor's messages go. It stays valid through restarts.
pub(crate) struct Address<A: Actor>(Addr<Host<A>>);

impl<A: Actor> Clone for Address<A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<A: Actor> Address<A> {
    /// Has the actor run `handler` in its turn, and gives the result. Senders that wait bound the mailbox.
    pub fn ask<R: Send + 'static>(
        &self,
        handler: impl AsyncFnOnce(&mut A) -> R + Send + 'static,
    ) -> Request<Host<A>, Letter<A, R>> {
        self.0.send(Letter::new(handler))
    }

    /// Sends a message without waiting. This ignores the mailbox's bound, so it is only for rare events.
    pub fn tell(&self, handler: impl AsyncFnOnce(&mut A) + Send + 'static) {
        self.0.do_send(Letter::new(handler));
    }

    /// Runs `job` between the actor's messages. A panic in the job restarts the actor, and a restart ends the job.
    pub fn spawn(&self, job: impl Future<Output = ()> + Send + 'static) {
        self.0.do_send(Job(job.boxed()));
    }
}

/// The mailbox of an actor that has not been started, whose address may be needed to make it.
pub(crate) struct Mailbox<A: Actor>(Context<Host<A>>, Bell);

impl<A: Actor> Mailbox<A> {
    pub fn new() -> Self {
        Self::woken_by(&Bell::default())
    }

    pub fn woken_by(bell: &Bell) -> Self {
        Self(Context::new(), bell.clone())
    }

    pub fn address(&self) -> Address<A> {
        Address(self.0.address())
    }
}

/// Starts actors and tasks, and ends them all when `stop` fires.
pub(crate) struct Supervisor {
    pub stop: CancellationToken,
    pub restarts: IntCounterVec,
}

impl Supervisor {
    /// A supervisor whose actors can also be ended on their own.
    pub fn child(&self) -> Self {
        Self { stop: self.stop.child_token(), restarts: self.restarts.clone() }
    }

    /// Runs an actor. `make` gives its state, at the start and after each panic.
    pub fn start<A: Actor>(
        &self,
        name: &'static str,
        mailbox: Mailbox<A>,
        make: impl Fn() -> A + 'static,
    ) -> Address<A> {
        let (address, Mailbox(context, bell)) = (mailbox.address(), mailbox);
        let (mut running, woken) =
            (context.into_future(Host { state: None, make: Box::new(make) }), address.clone());
        // Rings go through the mailbox, since actix starts a message from a stream even while another is in hand.
        actix::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            loop {
                bell.0.notified().await;
                let _ = woken.ask(async |actor| actor.wake().await).await;
            }
        }));
        let kept_open = address.clone();
        self.keep_running(name, async move || {
            // Without an address, actix would take the actor for finished.
            let _kept_open = &kept_open;
            let _ = AssertUnwindSafe(&mut running).catch_unwind().await;
            // This drops the actor's unfinished work, and with it whatever that had claimed.
            running.restart();
        });
        address
    }

    /// Runs a task that takes no messages, and runs it again whenever it ends or panics.
    pub fn keep_running(&self, name: &'static str, mut task: impl AsyncFnMut() + 'static) {
        let restarts = self.restarts.with_label_values(&[name]);
        actix::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            let mut pause = FIRST_PAUSE;
            loop {
                let started = Instant::now();
                let _ = AssertUnwindSafe(task()).catch_unwind().await;
                restarts.inc();
                if started.elapsed() > LONGEST_PAUSE {
                    pause = FIRST_PAUSE;
                }
                tracing::error!(actor = name, ?pause, "restarting an actor");
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }));
    }
}

/// The actix actor that holds an [`Actor`]'s state. It lends that to one message at a time, so a panic drops it.
pub(crate) struct Host<A> {
    state: Option<Box<A>>,
    make: Box<dyn Fn() -> A>,
}

impl<A: Actor> actix::Actor for Host<A> {
    type Context = Context<Self>;

    fn started(&mut self, _: &mut Context<Self>) {
        self.state = Some(Box::new((self.make)()));
    }
}

impl<A: Actor> actix::Supervised for Host<A> {}

type Handling<A, R> = LocalBoxFuture<'static, (Box<A>, R)>;

pub(crate) struct Letter<A, R>(Box<dyn FnOnce(Box<A>) -> Handling<A, R> + Send>);

impl<A: Actor, R> Letter<A, R> {
    fn new(handler: impl AsyncFnOnce(&mut A) -> R + Send + 'static) -> Self {
        Self(Box::new(|mut state| {
            Box::pin(async move {
                let reply = handler(&mut state).await;
                (state, reply)
            })
        }))
    }
}

impl<A, R: 'static> Message for Letter<A, R> {
    type Result = R;
}

impl<A: Actor, R: 'static> Handler<Letter<A, R>> for Host<A> {
    type Result = AtomicResponse<Self, R>;

    fn handle(&mut self, Letter(handler): Letter<A, R>, _: &mut Context<Self>) -> Self::Result {
        let state = self.state.take().expect("the mailbox waits for the message in hand");
        AtomicResponse::new(Box::pin(handler(state).into_actor(self).map(|(state, reply), host, _| {
            host.state = Some(state);
            reply
        })))
    }
}

struct Job(BoxFuture<'static, ()>);

impl Message for Job {
    type Result = ();
}

impl<A: Actor> Handler<Job> for Host<A> {
    type Result = ();

    fn handle(&mut self, Job(job): Job, context: &mut Context<Self>) {
        context.spawn(job.into_actor(self));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Actor for u8 {
        async fn wake(&mut self) {
            *self += 1;
        }
    }

    #[test]
    fn a_ring_and_a_message_that_come_together_change_the_same_state() {
        actix_rt::System::new().block_on(async {
            let restarts = crate::metrics::Metrics::default().actor_restarts;
            let (supervisor, bell) =
                (Supervisor { stop: CancellationToken::new(), restarts }, Bell::default());
            let actor = supervisor.start("peer", Mailbox::woken_by(&bell), || 0_u8);
            for _ in 0..10 {
                bell.ring();
                actor.ask(async |state| *state += 10).await.unwrap();
                tokio::task::yield_now().await;
            }
            sleep(FIRST_PAUSE).await;
            assert_eq!(actor.ask(async |state| *state).await, Ok(110));
        });
    }

    #[test]
    fn an_actor_that_is_ended_counts_no_restart() {
        actix_rt::System::new().block_on(async {
            let restarts = crate::metrics::Metrics::default().actor_restarts;
            let supervisor = Supervisor { stop: CancellationToken::new(), restarts: restarts.clone() };
            supervisor.start("peer", Mailbox::new(), || 0_u8).ask(async |_| {}).await.unwrap();
            supervisor.stop.cancel();
            sleep(FIRST_PAUSE).await;
            assert_eq!(restarts.with_label_values(&["peer"]).get(), 0);
        });
    }

    #[test]
    fn an_actor_comes_back_at_its_address_with_fresh_state_after_a_panic() {
        actix_rt::System::new().block_on(async {
            let restarts = crate::metrics::Metrics::default().actor_restarts;
            let supervisor = Supervisor { stop: CancellationToken::new(), restarts: restarts.clone() };
            let [fragile, other] =
                ["peer", "offer"].map(|name| supervisor.start(name, Mailbox::new(), || 42_u8));
            let take = async |state: &mut u8| std::mem::take(state);
            assert!(fragile.ask(async |_| panic!("as ordered")).await.is_err());
            assert_eq!(other.ask(take).await, Ok(42));
            assert_eq!((fragile.ask(take).await, fragile.ask(take).await), (Ok(42), Ok(0)));
            fragile.spawn(async { panic!("as ordered") });
            sleep(FIRST_PAUSE).await;
            assert_eq!(fragile.ask(take).await, Ok(42));
            assert_eq!(restarts.with_label_values(&["peer"]).get(), 2);
            assert_eq!(restarts.with_label_values(&["offer"]).get(), 0);
        });
    }
}
