//! What a request carries when the gRPC front door has made it for an SDK.

crate::header! {
    /// Beside the request's own fields.
    pub struct Translated {
        is_grpc: bool = "grpc" or false,
    }

    /// An SDK signs the time of its call, and nothing else. The signature is in hex.
    pub struct TimeProof<'a> {
        access_key: Option<&'a str> = "AccessKey",
        signed_time: Option<&'a str> = "SignedTime",
        signature: Option<&'a str> = "Signature",
    }
}
