//! Tests that run on a board.
