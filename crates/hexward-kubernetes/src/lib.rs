//! Makes, reaches and collects the pods of the `kubernetes` back end.
