//! A loopback proxy whose connections can be cut, or made to swallow everything.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

/// A TCP forwarder whose connections can be cut or black-holed.
pub struct Valve {
    pub port: u16,
    shared: Arc<Shared>,
}

/// What a [`Valve`] and its accepting thread share.
#[derive(Default)]
struct Shared {
    pipes: Mutex<Vec<Weak<Pipe>>>,
    swallows_new: AtomicBool,
}

/// One forwarded connection.
struct Pipe {
    ends: [TcpStream; 2],
    swallows: AtomicBool,
}

impl Valve {
    pub fn before(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let valve = Self {
            port: listener.local_addr().unwrap().port(),
            shared: Arc::default(),
        };
        let shared = valve.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else {
                    continue;
                };
                let swallows = shared.swallows_new.load(Relaxed).into();
                let pipe = Arc::new(Pipe {
                    ends: [client, server],
                    swallows,
                });
                let mut pipes = shared.pipes.lock().unwrap();
                pipes.retain(|pipe| pipe.strong_count() > 0);
                pipes.push(Arc::downgrade(&pipe));
                for (from, pipe) in [pipe.clone(), pipe].into_iter().enumerate() {
                    thread::spawn(move || pipe.carry(from));
                }
            }
        });
        valve
    }

    pub fn cut(&self) {
        self.each(Pipe::close);
    }

    /// The connections that are open now, or are made within `time`, never carry another byte.
    pub fn black_hole(&self, time: Duration) {
        self.shared.swallows_new.store(true, Relaxed);
        self.each(|pipe| pipe.swallows.store(true, Relaxed));
        thread::sleep(time);
        self.shared.swallows_new.store(false, Relaxed);
    }

    fn each(&self, act: impl Fn(&Pipe)) {
        self.shared
            .pipes
            .lock()
            .unwrap()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|pipe| act(&pipe));
    }
}

impl Pipe {
    fn carry(&self, from: usize) {
        let mut source = &self.ends[from];
        let mut sink = &self.ends[1 - from];
        let mut buffer = [0; 16384];
        let _ = sink.set_nodelay(true);
        while let Ok(length @ 1..) = source.read(&mut buffer)
            && (self.swallows.load(Relaxed) || sink.write_all(&buffer[..length]).is_ok())
        {}
        // In a black hole the client must find out for itself that the server has gone.
        if from == 0 || !self.swallows.load(Relaxed) {
            self.close();
        }
    }

    fn close(&self) {
        self.ends
            .iter()
            .for_each(|end| drop(end.shutdown(Shutdown::Both)));
    }
}
