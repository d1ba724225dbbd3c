//! The stream service and the lease store on the AWS SDK.
