//! A loopback proxy that lets one request reach the server, and cuts the connection in place of its answer.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

/// Says whether these bytes from the client are the request to cut at.
pub type Trigger = fn(&[u8]) -> bool;

/// Gives `dsn` with the proxy's port. Only the first such request is cut, so a retry would succeed and show.
pub fn through(dsn: &str, trigger: Trigger) -> String {
    let (before, rest) = dsn.split_once("127.0.0.1:").unwrap();
    let (port, after) = rest.split_at(rest.find(['/', '?']).unwrap());
    let port = port.parse::<u16>().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dsn = format!("{before}{}{after}", listener.local_addr().unwrap());
    let has_cut = Arc::new(AtomicBool::new(false));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let requests = client.try_clone().unwrap();
            let to_server = server.try_clone().unwrap();
            let is_doomed = Arc::new(AtomicBool::new(false));
            let has_cut = has_cut.clone();
            let doom = is_doomed.clone();
            carry(requests, to_server, move |bytes| {
                doom.fetch_or(trigger(bytes) && !has_cut.swap(true, SeqCst), SeqCst);
                true
            });
            carry(server, client, move |_| !is_doomed.load(SeqCst));
        }
    });
    dsn
}

pub fn holds(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|window| window == part)
}

fn carry(mut from: TcpStream, mut to: TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 16384];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && passes(&buffer[..length])
            && to.write_all(&buffer[..length]).is_ok()
        {}
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}
