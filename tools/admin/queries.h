// The API's reads, on the processes in `scope`. Each throws Failure.
#pragma once

#include "redat/admin/v1/admin.pb.h"
#include "tools/admin/folder.h"

namespace redat::admin {

void query(const Scope& scope, const v1::ListProcessesRequest& request, v1::ListProcessesResponse& out);
void query(const Scope& scope, const v1::ListAdaptersRequest& request, v1::ListAdaptersResponse& out);
void query(const Scope& scope, const v1::ListServicePointsRequest& request,
           v1::ListServicePointsResponse& out);
void query(const Scope& scope, const v1::ListPendingRequestsRequest& request,
           v1::ListPendingRequestsResponse& out);
void query(const Scope& scope, const v1::ListEndpointsRequest& request, v1::ListEndpointsResponse& out);
void query(const Scope& scope, const v1::ListClosedConnectionsRequest& request,
           v1::ListClosedConnectionsResponse& out);

void query(const Scope& scope, const v1::GetProcessRequest& request, v1::GetProcessResponse& out);
void query(const Scope& scope, const v1::GetAdapterRequest& request, v1::GetAdapterResponse& out);
void query(const Scope& scope, const v1::GetServicePointRequest& request, v1::GetServicePointResponse& out);
void query(const Scope& scope, const v1::GetPendingRequestRequest& request,
           v1::GetPendingRequestResponse& out);
void query(const Scope& scope, const v1::GetEndpointRequest& request, v1::GetEndpointResponse& out);

void query(const Scope& scope, const v1::GetSnapshotRequest& request, v1::GetSnapshotResponse& out);
void query(const Scope& scope, const v1::DiagnoseRequest& request, v1::DiagnoseResponse& out);

}  // namespace redat::admin
