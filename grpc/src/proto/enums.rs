//! The enumerations. A value that is not listed reads as `Unspecified`.

macro_rules! enums {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, prost::Enumeration)]
        pub enum $name {
            Unspecified = 0,
            $($variant = $number,)*
        }
    )*};
}

enums! {
    /// Those that Apogee gives.
    Code {
        Ok = 20000,
        MultipleResults = 30000,
        BadRequest = 40000,
        IllegalAccessPoint = 40001,
        IllegalTopic = 40002,
        IllegalConsumerGroup = 40003,
        IllegalMessageTag = 40004,
        IllegalMessageKey = 40005,
        IllegalMessageGroup = 40006,
        IllegalMessagePropertyKey = 40007,
        InvalidTransactionId = 40008,
        IllegalMessageId = 40009,
        IllegalFilterExpression = 40010,
        IllegalInvisibleTime = 40011,
        InvalidReceiptHandle = 40013,
        MessagePropertyConflictWithType = 40014,
        UnrecognizedClientType = 40015,
        MessageCorrupted = 40016,
        ClientIdRequired = 40017,
        Unauthorized = 40100,
        Forbidden = 40300,
        NotFound = 40400,
        MessageNotFound = 40401,
        TopicNotFound = 40402,
        ConsumerGroupNotFound = 40403,
        RequestTimeout = 40800,
        PayloadTooLarge = 41300,
        MessageBodyTooLarge = 41301,
        TooManyRequests = 42900,
        InternalServerError = 50001,
        HaNotAvailable = 50002,
        NotImplemented = 50100,
        ProxyTimeout = 50400,
        MasterPersistenceTimeout = 50401,
        SlavePersistenceTimeout = 50402,
        Unsupported = 50500,
    }

    MessageType {
        Normal = 1,
        Fifo = 2,
        Delay = 3,
        Transaction = 4,
    }

    Encoding {
        Identity = 1,
        Gzip = 2,
    }

    DigestType {
        Crc32 = 1,
        Md5 = 2,
    }

    ClientType {
        Producer = 1,
        PushConsumer = 2,
        SimpleConsumer = 3,
    }

    FilterType {
        Tag = 1,
        Sql = 2,
    }

    Permission {
        None = 1,
        Read = 2,
        Write = 3,
        ReadWrite = 4,
    }

    Resolution {
        Commit = 1,
        Rollback = 2,
    }
}
