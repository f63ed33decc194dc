//! The agent that runs hexward's commands inside a container or virtual machine.
