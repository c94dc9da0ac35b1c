/opt/redat/libexec/redat-compat on

%triggerin -- dapl, dapl-devel, compat-dapl, compat-dapl-devel
/opt/redat/libexec/redat-compat on

%triggerpostun -- dapl, dapl-devel, compat-dapl, compat-dapl-devel
/opt/redat/libexec/redat-compat on
