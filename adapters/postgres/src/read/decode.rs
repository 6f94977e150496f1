//! Decodes the values that Postgres sends into Arrow's buffers.

use std::sync::Arc;

use alluvia_plugin_sdk::arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int16Type, Int32Type, Int64Type,
    IntervalMonthDayNanoType, Time64MicrosecondType, TimestampMicrosecondType,
};
use alluvia_plugin_sdk::arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray,
    PrimitiveArray, StringArray, StructArray,
};
use alluvia_plugin_sdk::arrow_buffer::{
    BooleanBufferBuilder, Buffer, IntervalMonthDayNano, MutableBuffer, NullBuffer, OffsetBuffer,
};
use alluvia_plugin_sdk::arrow_schema::DataType;
use alluvia_plugin_sdk::{SqlType, Value, arrow_field};

use super::bad_text::BadText;
use super::printed;
use crate::numeric::Numeric;
use crate::types::{Binary, EPOCH_DAYS, EPOCH_MICROS};

/// Why a value cannot be carried.
pub(crate) type Fault = Box<dyn std::error::Error>;

#[derive(Clone, Copy)]
enum Form {
    Boolean,
    Bits16,
    Bits32,
    Bits64,
    Oid,
    Decimal { precision: u8, scale: u8 },
    Date,
    Timestamp,
    Interval,
    Uuid,
    Bytes,
    Padded,
    Jsonb,
    Numeric,
    TimeTz,
    Array,
    Record,
    Printed16,
    Printed32,
    Printed64,
    PrintedUuid,
    PrintedDecimal { precision: u8, scale: u8 },
}

impl Form {
    fn of(binary: &Binary) -> Self {
        match binary {
            Binary::Oid => Self::Oid,
            Binary::Jsonb => Self::Jsonb,
            Binary::Padded => Self::Padded,
            Binary::Array(_) => Self::Array,
            Binary::Record(_) => Self::Record,
            Binary::Plain(ty) => match *ty {
                SqlType::Boolean => Self::Boolean,
                SqlType::Int16 => Self::Bits16,
                SqlType::Int32 | SqlType::Float32 => Self::Bits32,
                SqlType::Int64 | SqlType::Float64 | SqlType::Time(_) => Self::Bits64,
                SqlType::Decimal { precision, scale } => Self::Decimal { precision, scale },
                SqlType::Date => Self::Date,
                SqlType::Timestamp(_) | SqlType::TimestampTz(_) => Self::Timestamp,
                SqlType::Interval => Self::Interval,
                SqlType::Uuid => Self::Uuid,
                SqlType::Numeric => Self::Numeric,
                SqlType::TimeTz => Self::TimeTz,
                _ => Self::Bytes,
            },
        }
    }

    /// The bytes of one value in Arrow, where they are always as many.
    fn width(self) -> Option<usize> {
        match self {
            Self::Record => Some(0),
            Self::Boolean => Some(1),
            Self::Bits16 | Self::Printed16 => Some(2),
            Self::Bits32 | Self::Printed32 | Self::Date => Some(4),
            Self::Bits64 | Self::Printed64 | Self::Oid | Self::Timestamp => Some(8),
            Self::Decimal { .. }
            | Self::PrintedDecimal { .. }
            | Self::Interval
            | Self::Uuid
            | Self::PrintedUuid => Some(16),
            Self::Bytes
            | Self::Padded
            | Self::Jsonb
            | Self::Numeric
            | Self::TimeTz
            | Self::Array => None,
        }
    }
}

/// One column of a batch. After a fault it must not be used again.
pub(crate) struct Decoder {
    form: Form,
    ty: SqlType,
    len: usize,
    data: MutableBuffer,
    /// Zero, then where each value ends in `data` or among the items.
    offsets: Vec<i32>,
    /// The rows that are NULL, so that the others cost nothing.
    nulls: Vec<usize>,
    children: Vec<Decoder>,
}

impl Decoder {
    pub(crate) fn new(binary: &Binary) -> Self {
        let children = match binary {
            Binary::Array(item) => vec![Self::new(item)],
            Binary::Record(fields) => fields.iter().map(|(_, field)| Self::new(field)).collect(),
            _ => Vec::new(),
        };
        let (form, ty, data) = (Form::of(binary), binary.sql(), MutableBuffer::new(0));
        Self { form, ty, len: 0, data, offsets: vec![0], nulls: Vec::new(), children }
    }

    /// For a column that comes as its text, where that [suits](printed::suits) it.
    pub(crate) fn printed(binary: &Binary) -> Self {
        let form = match binary.sql() {
            SqlType::Int16 => Form::Printed16,
            SqlType::Int32 => Form::Printed32,
            SqlType::Int64 => Form::Printed64,
            SqlType::Uuid => Form::PrintedUuid,
            SqlType::Decimal { precision, scale } => Form::PrintedDecimal { precision, scale },
            _ if matches!(binary, Binary::Padded) => Form::Padded,
            _ => Form::Bytes,
        };
        Self { form, ..Self::new(binary) }
    }

    /// Appends a value, or a NULL.
    #[inline(always)]
    pub(crate) fn append(&mut self, value: Option<&[u8]>) -> Result<(), Fault> {
        match value {
            Some(value) => self.push(value)?,
            None => self.push_null(),
        }
        self.len += 1;
        Ok(())
    }

    /// Appends the value at the front of `input`, where its length comes first.
    pub(crate) fn take(&mut self, input: &mut &[u8]) -> Result<(), Fault> {
        let length = usize::try_from(take_i32(input)?).ok();
        self.append(
            length.map(|length| input.split_off(..length).ok_or_else(malformed)).transpose()?,
        )
    }

    fn push_null(&mut self) {
        self.nulls.push(self.len);
        match self.form.width() {
            Some(width) => self.data.extend_zeros(width),
            None => self.offsets.push(self.offsets[self.len]),
        }
        if let Form::Record = self.form {
            for field in &mut self.children {
                field.push_null();
                field.len += 1;
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, value: &[u8]) -> Result<(), Fault> {
        match self.form {
            Form::Boolean => self.data.push(u8::from_be_bytes(exactly(value)?)),
            Form::Bits16 => self.data.push(u16::from_be_bytes(exactly(value)?)),
            Form::Bits32 => self.data.push(u32::from_be_bytes(exactly(value)?)),
            Form::Bits64 => self.data.push(u64::from_be_bytes(exactly(value)?)),
            Form::Oid => self.data.push(i64::from(u32::from_be_bytes(exactly(value)?))),
            Form::Decimal { precision, scale } => {
                let number = Numeric::parse(value).ok_or_else(malformed)?;
                let unscaled = number.unscaled(precision, scale);
                self.data.push(unscaled.ok_or_else(|| does_not_fit(&number.text(), &self.ty))?);
            }
            Form::Date => self.data.push(date(i32::from_be_bytes(exactly(value)?))?),
            Form::Timestamp => self.data.push(timestamp(i64::from_be_bytes(exactly(value)?))?),
            Form::Interval => self.data.push(interval(value)?),
            Form::Uuid => self.data.extend_from_slice(&exactly::<16>(value)?),
            Form::Bytes => self.push_bytes(value)?,
            Form::Padded => {
                let end = value.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1);
                self.push_bytes(&value[..end])?;
            }
            Form::Jsonb => self.push_bytes(value.strip_prefix(&[1]).ok_or_else(malformed)?)?,
            Form::Numeric => {
                self.push_bytes(Numeric::parse(value).ok_or_else(malformed)?.text().as_bytes())?;
            }
            Form::TimeTz => self.push_bytes(time_with_zone(value)?.as_bytes())?,
            Form::Array => self.push_array(value)?,
            Form::Record => self.push_record(value)?,
            Form::Printed16 => {
                self.data.push(printed::integer::<i16>(value).ok_or_else(malformed)?)
            }
            Form::Printed32 => {
                self.data.push(printed::integer::<i32>(value).ok_or_else(malformed)?)
            }
            Form::Printed64 => {
                self.data.push(printed::integer::<i64>(value).ok_or_else(malformed)?)
            }
            Form::PrintedUuid => {
                let number = u128::from_str_radix(&str::from_utf8(value)?.replace('-', ""), 16)?;
                self.data.extend_from_slice(&number.to_be_bytes());
            }
            Form::PrintedDecimal { precision, scale } => {
                let unfit = || does_not_fit(&String::from_utf8_lossy(value), &self.ty);
                self.data.push(printed::decimal(value, precision, scale).ok_or_else(unfit)?);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn push_bytes(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.data.extend_from_slice(bytes);
        self.end_value(self.data.len())
    }

    #[inline(always)]
    fn end_value(&mut self, end: usize) -> Result<(), Fault> {
        self.offsets.push(i32::try_from(end).map_err(|_| "its values are too large for a batch")?);
        Ok(())
    }

    #[inline(never)]
    fn push_array(&mut self, mut value: &[u8]) -> Result<(), Fault> {
        let dimensions = take_i32(&mut value)?;
        let _flags_and_type = value.split_off(..8).ok_or_else(malformed)?;
        let (length, first) = match dimensions {
            0 => (0, 1),
            1 => (take_i32(&mut value)?, take_i32(&mut value)?),
            _ => return Err(format!("an array has {dimensions} dimensions, and a list one").into()),
        };
        if first != 1 {
            return Err(format!("an array begins at index {first}, and a list at 1").into());
        }
        let items = &mut self.children[0];
        (0..length).try_for_each(|_| items.take(&mut value))?;
        self.end_value(self.children[0].len)
    }

    #[inline(never)]
    fn push_record(&mut self, mut value: &[u8]) -> Result<(), Fault> {
        if usize::try_from(take_i32(&mut value)?) != Ok(self.children.len()) {
            return Err(malformed());
        }
        self.children.iter_mut().try_for_each(|field| {
            let _type = take_i32(&mut value)?;
            field.take(&mut value)
        })
    }

    /// Gives the values so far as an array, and starts the next batch with room for a few more.
    pub(crate) fn finish(&mut self) -> Result<ArrayRef, Fault> {
        let len = std::mem::take(&mut self.len);
        let room = MutableBuffer::new(self.data.len() + self.data.len() / 16);
        let data = Buffer::from(std::mem::replace(&mut self.data, room));
        let mut room = Vec::with_capacity(self.offsets.len());
        room.push(0);
        let offsets = OffsetBuffer::new(std::mem::replace(&mut self.offsets, room).into());
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = BooleanBufferBuilder::new(len);
            valid.append_n(len, true);
            self.nulls.drain(..).for_each(|row| valid.set_bit(row, false));
            NullBuffer::new(valid.finish())
        });
        let children = self.children.iter_mut().map(Self::finish).collect::<Result<Vec<_>, _>>();
        let mut children = children.map_err(|mut fault| {
            // An item's place among all items becomes that of its array.
            if let (Some(bad), Form::Array) = (fault.downcast_mut::<BadText>(), self.form) {
                bad.row = offsets.partition_point(|start| *start as usize <= bad.row) - 1;
            }
            fault
        })?;
        let ty = arrow_field("", &self.ty)?.data_type().clone();
        Ok(match ty {
            DataType::Boolean => {
                Arc::new(BooleanArray::new(data.iter().map(|byte| *byte != 0).collect(), nulls))
            }
            DataType::Int16 => primitive::<Int16Type>(ty, data, nulls),
            DataType::Int32 => primitive::<Int32Type>(ty, data, nulls),
            DataType::Int64 => primitive::<Int64Type>(ty, data, nulls),
            DataType::Float32 => primitive::<Float32Type>(ty, data, nulls),
            DataType::Float64 => primitive::<Float64Type>(ty, data, nulls),
            DataType::Decimal128(..) => primitive::<Decimal128Type>(ty, data, nulls),
            DataType::Date32 => primitive::<Date32Type>(ty, data, nulls),
            DataType::Time64(_) => primitive::<Time64MicrosecondType>(ty, data, nulls),
            DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(ty, data, nulls),
            DataType::Interval(_) => primitive::<IntervalMonthDayNanoType>(ty, data, nulls),
            DataType::FixedSizeBinary(width) => {
                Arc::new(FixedSizeBinaryArray::try_new(width, data, nulls)?)
            }
            DataType::Utf8 => match StringArray::try_new(offsets.clone(), data.clone(), nulls) {
                Ok(texts) => Arc::new(texts),
                Err(_) => return Err(BadText::find(&offsets, &data).ok_or_else(malformed)?.into()),
            },
            DataType::List(item) => {
                Arc::new(ListArray::try_new(item, offsets, children.remove(0), nulls)?)
            }
            DataType::Struct(fields) => Arc::new(StructArray::try_new(fields, children, nulls)?),
            _ => Arc::new(BinaryArray::try_new(offsets, data, nulls)?),
        })
    }
}

fn primitive<T: ArrowPrimitiveType>(
    ty: DataType,
    data: Buffer,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(data.into(), nulls).with_data_type(ty))
}

#[inline]
fn date(days: i32) -> Result<i32, Fault> {
    match days {
        i32::MAX => Ok(i32::MAX),
        i32::MIN => Ok(-i32::MAX),
        _ => days.checked_add(EPOCH_DAYS).ok_or_else(malformed),
    }
}

#[inline]
fn timestamp(micros: i64) -> Result<i64, Fault> {
    match micros {
        i64::MAX => Ok(i64::MAX),
        i64::MIN => Ok(-i64::MAX),
        _ if micros < i64::MAX - EPOCH_MICROS => Ok(micros + EPOCH_MICROS),
        _ => Err("a timestamp lies after 294247-01-10, the last day that can be carried".into()),
    }
}

fn interval(mut value: &[u8]) -> Result<IntervalMonthDayNano, Fault> {
    let nanos = take_nanos(&mut value)?;
    let (days, months) = (take_i32(&mut value)?, take_i32(&mut value)?);
    Ok(IntervalMonthDayNano::new(months, days, nanos))
}

fn time_with_zone(mut value: &[u8]) -> Result<String, Fault> {
    let time = Value::Time(take_nanos(&mut value)?).to_string();
    let time = if time.contains('.') { time.trim_end_matches('0') } else { &time };
    let west = take_i32(&mut value)?;
    let (sign, offset) = (if west > 0 { '-' } else { '+' }, west.unsigned_abs());
    let text = format!("{time}{sign}{:02}:{:02}", offset / 3600, offset / 60 % 60);
    Ok(if offset.is_multiple_of(60) { text } else { format!("{text}:{:02}", offset % 60) })
}

fn take_nanos(input: &mut &[u8]) -> Result<i64, Fault> {
    let micros = i64::from_be_bytes(exactly(input.split_off(..8).ok_or_else(malformed)?)?);
    Ok(micros.checked_mul(1000).ok_or("the hours of an interval exceed 292 years")?)
}

#[inline(always)]
fn take_i32(input: &mut &[u8]) -> Result<i32, Fault> {
    let (bytes, rest) = input.split_first_chunk().ok_or_else(malformed)?;
    *input = rest;
    Ok(i32::from_be_bytes(*bytes))
}

#[inline(always)]
fn exactly<const N: usize>(value: &[u8]) -> Result<[u8; N], Fault> {
    value.try_into().map_err(|_| malformed())
}

#[cold]
fn malformed() -> Fault {
    "the server sent a value that is not of its type".into()
}

#[cold]
fn does_not_fit(number: &str, ty: &SqlType) -> Fault {
    format!("the value {number:.80} does not fit {ty}").into()
}
