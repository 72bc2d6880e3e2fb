//! Both ends of a connection, over real sockets.

mod calling;
mod serving;
mod toy;
