//! HTML reports for floodmark.
