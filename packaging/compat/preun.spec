# The links stay through an upgrade, so that jobs can start meanwhile.
[ "$1" != 0 ] || /opt/redat/libexec/redat-compat off
