//! Reading and writing videos, arrays and tables.
