//! What peers send, one message a line, to a gateway whose source has fixed answers.

use serde_json::value::RawValue;

use crate::compat::coremcp::abbreviation::take_spelled_out;
use crate::config::Config;
use crate::gateway::{Caller, CurrentGateway, Gateway};
use crate::mcp::{Frame, LineFramer, Session};
use crate::runtime;
use crate::transport::outbox::Outbox;
use crate::transport::relay::agent::{Agent, Conversation};

/// Small, so that short inputs reach what skips a long message.
const MAX_REQUEST_BYTES: usize = 1024;

/// Feeds the input to stdio's framer and dispatcher. Says whether any request got a result.
pub fn codec(input: &[u8]) -> bool {
    let gateway = build_gateway();
    let caller = Caller::new(gateway.clone(), None);
    let session = Session::default();
    let mut framer = LineFramer::new(MAX_REQUEST_BYTES);
    let mut frames = Vec::<Frame>::new();
    for mut piece in input.chunks(61) {
        while !piece.is_empty() {
            let (taken, frame) = framer.feed(piece);
            frames.extend(frame);
            piece = &piece[taken..];
        }
    }
    frames.extend(framer.finish());
    runtime::block_on(async {
        let mut has_result = false;
        for frame in frames {
            if let Some(reply) = session.handle(&caller, &frame).await {
                let reply = reply.json;
                assert!(is_json(&reply) && !reply.contains('\n'), "{reply}");
                has_result |= reply.contains(r#""result":"#);
            }
        }
        gateway.close().await;
        has_result
    })
}

/// Feeds the input to the agent's end of a link. Says whether it sent anything.
pub fn relay(input: &[u8]) -> bool {
    let agent = Agent::new(CurrentGateway::new(build_gateway()), None);
    let (outbox, replies) = Outbox::new(&agent.gateway());
    runtime::block_on(async {
        let conversation = Conversation::new(&agent, outbox);
        for message in input.split(|byte| *byte == b'\n') {
            conversation.receive(message);
        }
        drop(conversation);
        let mut has_replied = false;
        while let Ok(reply) = replies.recv().await {
            let text = take_spelled_out(&mut reply.text.as_str(), usize::MAX);
            assert!(is_json(&text), "{text}");
            has_replied = true;
        }
        agent.gateway().close().await;
        has_replied
    })
}

pub(super) fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

fn build_gateway() -> std::rc::Rc<Gateway> {
    let config = Config::load(None, &["db=dummy://default".into()]).expect("a valid DSN");
    Gateway::new(
        Config {
            max_request_bytes: MAX_REQUEST_BYTES,
            ..config
        },
        "fuzz",
    )
    .expect("a valid config")
}
